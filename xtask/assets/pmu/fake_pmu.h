/* SPDX-License-Identifier: GPL-2.0 */
#include <linux/notifier.h>
#include <linux/perf_event.h>

/* counters.c */

/* Whether the kernel is yet to save the user's registers. RCX then holds the user's address. */
bool is_entering_system_call(struct pt_regs *regs);
/* Hands an overflow to perf. Only a precise event reports `event_ip`. */
void deliver(struct perf_event *event, u64 period, struct pt_regs *interrupt, unsigned long event_ip);

/* skid.c */

extern struct notifier_block skid_stepper;
/* True if the overflow will be delivered a few instructions later. */
bool skid_begin(struct perf_event *event, u64 period, struct pt_regs *regs);
/* Where the event was, for an overflow that is delivered at once. */
unsigned long skid_event_ip(struct pt_regs *regs);
void skid_forget(struct perf_event *event);
