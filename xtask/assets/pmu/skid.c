// SPDX-License-Identifier: GPL-2.0
/*
 * Skid: an overflow's interrupt comes some instructions after its event.
 *
 * A second NMI would come thousands of instructions later. So the thread is single-stepped from the
 * NMI, and the overflow is delivered from the last step's trap, where interrupts are off too.
 */
#include <linux/kdebug.h>
#include <linux/module.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>

#include "fake_pmu.h"

static unsigned int skid;
module_param(skid, uint, 0644);
MODULE_PARM_DESC(skid, "The most user instructions between an event and its interrupt");

struct late_overflow {
	/* NULL while there is none. */
	struct perf_event *event;
	struct task_struct *task;
	u64 period;
	unsigned long event_ip;
	unsigned int steps_left;
};
static DEFINE_PER_CPU(struct late_overflow, late_overflows);

/* The trap flag is off in the kernel, so the steps end here. */
static bool is_at_system_call(const struct pt_regs *regs)
{
	const u16 syscall = 0x050f, int80 = 0x80cd;
	u16 code;

	return copy_from_user_nofault(&code, (void __user *)regs->ip, sizeof(code)) || code == syscall || code == int80;
}

bool skid_begin(struct perf_event *event, u64 period, struct pt_regs *regs)
{
	struct late_overflow *late = this_cpu_ptr(&late_overflows);
	struct pt_regs *user = task_pt_regs(current);
	unsigned int random = rdtsc() * 0x9e3779b97f4a7c15ull >> 40;
	/* Some events in a system call are reported only once it has returned. */
	bool outlasts_call = regs->flags & X86_EFLAGS_IF && (long)user->orig_ax >= 0 && random / 256 % 2;

	if (late->task != current)
		late->event = NULL;
	if (!skid || !current->mm || late->event || !(user_mode(regs) || outlasts_call) || is_at_system_call(user))
		return false;
	*late = (struct late_overflow){ event, current, period, regs->ip, 1 + random % skid };
	user->flags |= X86_EFLAGS_TF;
	return true;
}

/* An interrupt at a system call's first instructions is taken to be for an event just before it. */
unsigned long skid_event_ip(struct pt_regs *regs)
{
	return skid && is_entering_system_call(regs) ? regs->cx - 2 : regs->ip;
}

void skid_forget(struct perf_event *event)
{
	this_cpu_cmpxchg(late_overflows.event, event, NULL);
}

/* It takes every step's trap for its own, also of a thread that has moved to another CPU meanwhile. */
static int on_trap(struct notifier_block *block, unsigned long kind, void *arguments)
{
	struct pt_regs *regs = ((struct die_args *)arguments)->regs;
	struct late_overflow *late;

	if (kind != DIE_DEBUG || !user_mode(regs))
		return NOTIFY_DONE;
	late = this_cpu_ptr(&late_overflows);
	if (late->event && late->task == current) {
		if (--late->steps_left && !is_at_system_call(regs))
			return NOTIFY_STOP;
		deliver(late->event, late->period, regs, late->event_ip);
	}
	late->event = NULL;
	regs->flags &= ~X86_EFLAGS_TF;
	return NOTIFY_STOP;
}

struct notifier_block skid_stepper = { .notifier_call = on_trap };
