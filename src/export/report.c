#include "export/report.h"

struct unseen report_find_unseen(const struct report *report)
{
    struct unseen unseen = {0};

    unseen_find(&unseen, report->engine, report->table->view);
    if (report->comparison && report->table->view->naming[0])
        unseen_add_old_side(&unseen, &report->comparison->old_engine, report->table->view);
    return unseen;
}
