/* What a wait's object is named when no file is waited on, for the words that queries decide by.
 * They are part of the snapshot format. */
#ifndef DPROF_BASE_WAIT_WORDS_H
#define DPROF_BASE_WAIT_WORDS_H

#define WAIT_WORD_TIMER "timer"
#define WAIT_WORD_FUTEX "futex"
#define WAIT_WORD_EVENTS "events"
#define WAIT_WORD_SEMAPHORE "semaphore"
#define WAIT_WORD_SIGNAL "signal"
#define WAIT_WORD_CHILD "child process"
#define WAIT_WORD_PAGE_FAULT "page fault"
#define WAIT_WORD_ASYNCHRONOUS_IO "asynchronous I/O"

#endif
