/** For the calendar, in a browser that has no Temporal. */
import "temporal-polyfill/global";
