/* The outcome of each of the doctor's checks, and where it goes. */
#ifndef DPROF_DOCTOR_REPORT_H
#define DPROF_DOCTOR_REPORT_H

enum verdict {
    VERDICT_WORKS,
    VERDICT_LIMITED,
    VERDICT_FAILS,
};

struct doctor_sink {
    /* Unless it works, the text ends with the remedy. */
    void (*report)(void *context, enum verdict verdict, const char *subject, const char *text);
    void *context;
};

void doctor_report(const struct doctor_sink *sink, enum verdict verdict, const char *subject,
                   const char *format, ...) __attribute__((format(printf, 4, 5)));

#endif
