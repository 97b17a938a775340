/* What a run's logs say of its steps and its plans. */
#ifndef BT_REPORT_RUN_HISTORY_H
#define BT_REPORT_RUN_HISTORY_H

#include "report/report.h"

/* Adds "run", "metrics" and "plans" to the figures. The logs may still be growing. */
baton_status bt_add_run_history(baton_report *report, const char *folder, baton_error *err);

#endif
