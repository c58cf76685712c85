/** In a job's folder, and copied to wherever its model goes. */
export const THRESHOLD_FILE = "threshold.json";
