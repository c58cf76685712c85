/** What Node before 24 and older browsers lack. Each is installed only where it is missing. */
import "core-js/actual/json/parse.js";
import "core-js/actual/json/raw-json.js";
import "core-js/actual/map/group-by.js";
import "core-js/actual/regexp/escape.js";
