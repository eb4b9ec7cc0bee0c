// SPDX-License-Identifier: GPL-2.0
/*
 * A pretend core PMU for an emulated x86-64 guest, whose overflows are real NMIs.
 * Load it only in a throwaway guest: it calls addresses that it is given.
 *
 * Every event counts a fixed share of the time that its CPU is not halted. A timer on a
 * spare CPU, the sender, watches for overflows and sends an NMI to the CPU that has one.
 * A timer on the sampled CPU itself would not do: its NMI would always land in that timer's
 * interrupt, and never where interrupts are off.
 *
 * It can also pose as the two PMUs of a hybrid CPU, and always offers AMD's `ibs_op` beside them.
 * skid.c imitates the distance between an event and its interrupt, and how PEBS and IBS report it.
 */
#include <linux/hrtimer.h>
#include <linux/kdebug.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/sched/clock.h>
#include <linux/sched/task_stack.h>
#include <linux/version.h>
#include <trace/events/power.h>

#include <asm/apic.h>
#include <asm/nmi.h>

#include "fake_pmu.h"

#define MAX_COUNTERS 8
#define NEVER U64_MAX

/* The kernel exports none of these, so the loader looks them up in /proc/kallsyms. */
static unsigned long perf_event_overflow_at, perf_sample_event_took_at, perf_callchain_at;
static unsigned long entry_SYSCALL_64_at, entry_SYSCALL_64_after_hwframe_at;
module_param(perf_event_overflow_at, ulong, 0);
module_param(perf_callchain_at, ulong, 0);
module_param(perf_sample_event_took_at, ulong, 0);
module_param(entry_SYSCALL_64_at, ulong, 0);
module_param(entry_SYSCALL_64_after_hwframe_at, ulong, 0);

static unsigned int sender = 2, counters = 6, mhz = 3000, poll_us = 500, slowdown = 1000;
module_param(sender, uint, 0444);
MODULE_PARM_DESC(sender, "The CPU that sends the NMIs. Isolate it: nothing on it is counted");
module_param(counters, uint, 0644);
MODULE_PARM_DESC(counters, "Events that fit on a CPU at once. More than this take turns");
module_param(mhz, uint, 0644);
MODULE_PARM_DESC(mhz, "Cycles for each microsecond, for events that are opened later");
module_param(poll_us, uint, 0644);
MODULE_PARM_DESC(poll_us, "The sender's longest sleep, and so the shortest sampling period");
module_param(slowdown, uint, 0644);
MODULE_PARM_DESC(slowdown, "Divides the handler's time as told to the kernel. At 1, emulation soon gets all throttled");

static bool hybrid;
module_param(hybrid, bool, 0444);
MODULE_PARM_DESC(hybrid, "CPU 0 has the PMU cpu_core, and the others cpu_atom");

static unsigned int watched;
module_param(watched, uint, 0644);
MODULE_PARM_DESC(watched, "The one process whose samples are tallied, or 0 for all");

struct tally {
	u64 samples, periods, syscall_entry, foreign_memory, skidded, throttles, handler_ns;
};

struct core {
	struct perf_event *events[MAX_COUNTERS];
	/* The counts are right as of this time. */
	u64 synced_ns;
	/* When the first counter overflows, or NEVER. The sender reads it. */
	u64 due_ns;
	/* Above zero while this is being changed, when an NMI must keep out. */
	int changing;
	/* Each PMU disables the counters on its own. */
	int disabled;
	bool halted;
	/* Allows one NMI on its way. Two could merge, or leave one that no handler claims. */
	atomic_t nmi_sent;
	struct tally tally;
};
static DEFINE_PER_CPU(struct core, cores);

/* A driver's own fields: events for each microsecond, thousandths of an event not yet counted, */
#define RATE(event) ((event)->hw.config)
#define FRACTION(event) ((event)->hw.event_base)
/* and whether the event was stopped between an overflow and its NMI. */
#define IS_OWED(event) ((event)->hw.flags)

#define for_each_running(event, core, slot)           \
	for (slot = 0; slot < MAX_COUNTERS; slot++)   \
		if (!(event = (core)->events[slot]) || \
		    (event->hw.state & PERF_HES_STOPPED)) {} else

static bool is_counting(const struct core *core)
{
	return !core->halted && !core->disabled && smp_processor_id() != sender;
}

/*
 * Brings the counts up to date, and keeps the NMI out until end_change().
 *
 * All counters stand still from an overflow until its NMI. The host may hold a vCPU up for many
 * periods, and this keeps each count equal to the sum of its samples' periods, and the ratios
 * between events exact. So on a busy host the CPU just seems to run slower than `mhz`, and the
 * more so the more samples it takes: give events that take turns periods of the same duration.
 */
static struct core *begin_change(void)
{
	struct core *core = this_cpu_ptr(&cores);
	struct perf_event *event;
	u64 until_ns;
	int slot;

	core->changing++;
	barrier();
	until_ns = min(ktime_get_mono_fast_ns(), core->due_ns);
	if (core->changing > 1 || !is_counting(core) || until_ns <= core->synced_ns)
		return core;
	for_each_running(event, core, slot) {
		/* What is left of a whole event is carried over, or rare events would never count. */
		u64 thousandths = (until_ns - core->synced_ns) * RATE(event) + FRACTION(event);

		FRACTION(event) = thousandths % NSEC_PER_USEC;
		local64_add(thousandths / NSEC_PER_USEC, &event->count);
		local64_sub(thousandths / NSEC_PER_USEC, &event->hw.period_left);
	}
	return core;
}

static void end_change(struct core *core)
{
	struct perf_event *event;
	u64 due_ns = NEVER;
	int slot;

	core->synced_ns = ktime_get_mono_fast_ns();
	for_each_running(event, core, slot) {
		/* The upper bound keeps the product below from wrapping. */
		u64 left = clamp_t(s64, local64_read(&event->hw.period_left), 0, 1LL << 48);

		if (is_sampling_event(event) && is_counting(core))
			due_ns = min(due_ns, core->synced_ns + DIV_ROUND_UP(left * NSEC_PER_USEC, RATE(event)));
	}
	WRITE_ONCE(core->due_ns, due_ns);
	barrier();
	core->changing--;
}

/* The ratios are round, so that a test knows the right answer: 2 instructions a cycle, and so on. */
static u64 rate_of(const struct perf_event_attr *attr)
{
	bool is_generic = attr->type == PERF_TYPE_HARDWARE, is_raw = attr->type >= PERF_TYPE_RAW;
	u64 code = attr->config & 0xffff;

	if ((is_generic && code == PERF_COUNT_HW_CPU_CYCLES) || (is_raw && code == 0x3c))
		return mhz;
	if ((is_generic && code == PERF_COUNT_HW_INSTRUCTIONS) || (is_raw && code == 0xc0))
		return 2 * mhz;
	if ((is_generic && code == PERF_COUNT_HW_BRANCH_INSTRUCTIONS) || (is_raw && code == 0xc4))
		return mhz / 2;
	return mhz / 100;
}

/* Before 6.1, a driver says once and for all that it takes the call chain itself. */
static void promise_callchain(struct perf_event *event)
{
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0)
	if (event->attr.sample_type & PERF_SAMPLE_CALLCHAIN)
		event->attr.sample_type |= __PERF_SAMPLE_CALLCHAIN_EARLY;
#endif
}

static int fake_event_init(struct perf_event *event)
{
	u32 type = event->attr.type;

	if (type != PERF_TYPE_HARDWARE && type != PERF_TYPE_HW_CACHE && type != event->pmu->type)
		return -ENOENT;
	if (has_branch_stack(event))
		return -EOPNOTSUPP;
	if (event->attr.precise_ip)
		promise_callchain(event);
	RATE(event) = max_t(u64, rate_of(&event->attr), 1);
	return 0;
}

/* The hardware has no room for a period's lowest four bits. */
static int ibs_check_period(struct perf_event *event, u64 period)
{
	return !event->attr.freq && period % 16 ? -EINVAL : 0;
}

static int ibs_event_init(struct perf_event *event)
{
	if (event->attr.type != event->pmu->type)
		return -ENOENT;
	promise_callchain(event);
	RATE(event) = mhz;
	return ibs_check_period(event, event->attr.sample_period);
}

static void fake_start(struct perf_event *event, int flags)
{
	struct core *core = begin_change();

	/* The kernel asks for a new period by zeroing what is left. An overflow that is owed stays. */
	if (local64_read(&event->hw.period_left) == 0 && !IS_OWED(event)) {
		local64_set(&event->hw.period_left, event->hw.sample_period);
		event->hw.last_period = event->hw.sample_period;
	}
	event->hw.state = 0;
	end_change(core);
}

static void fake_stop(struct perf_event *event, int flags)
{
	struct core *core = begin_change();

	IS_OWED(event) = local64_read(&event->hw.period_left) <= 0;
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	end_change(core);
}

static int fake_add(struct perf_event *event, int flags)
{
	struct core *core = this_cpu_ptr(&cores);
	int slot;

	for (slot = 0; slot < min_t(int, counters, MAX_COUNTERS); slot++) {
		if (core->events[slot])
			continue;
		event->hw.idx = slot;
		event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
		barrier();
		core->events[slot] = event;
		if (flags & PERF_EF_START)
			fake_start(event, PERF_EF_RELOAD);
		return 0;
	}
	/* This is what makes the kernel rotate the events. */
	return -EAGAIN;
}

static void fake_del(struct perf_event *event, int flags)
{
	fake_stop(event, PERF_EF_UPDATE);
	skid_forget(event);
	this_cpu_ptr(&cores)->events[event->hw.idx] = NULL;
}

static void fake_read(struct perf_event *event)
{
	end_change(begin_change());
}

static void add_disabled(int change)
{
	struct core *core = begin_change();

	core->disabled += change;
	end_change(core);
}

static void fake_disable(struct pmu *pmu)
{
	add_disabled(1);
}

static void fake_enable(struct pmu *pmu)
{
	add_disabled(-1);
}

/* A halted CPU counts no cycles, so an idle one must give no samples. */
static void on_idle(void *unused, unsigned int state, unsigned int cpu)
{
	struct core *core;
	unsigned long flags;

	local_irq_save(flags);
	core = begin_change();
	core->halted = state != PWR_EVENT_EXIT;
	end_change(core);
	local_irq_restore(flags);
}

bool is_entering_system_call(struct pt_regs *regs)
{
	return !user_mode(regs) && regs->ip >= entry_SYSCALL_64_at && regs->ip < entry_SYSCALL_64_after_hwframe_at;
}

/* Where samples really landed, as the truth to hold a profile against. */
static void note_landing(struct tally *tally, u64 period, struct pt_regs *regs, unsigned long event_ip)
{
	if (watched && current->tgid != watched)
		return;
	tally->samples++;
	tally->periods += period;
	tally->syscall_entry += is_entering_system_call(regs);
	tally->foreign_memory += current->mm && read_cr3_pa() != __pa(current->mm->pgd);
	tally->skidded += event_ip != regs->ip;
}

static struct pmu ibs_pmu;

/* As the real drivers do: a precise event has its own IP and CS, and the interrupt's other registers and call chain. */
void deliver(struct perf_event *event, u64 period, struct pt_regs *interrupt, unsigned long event_ip)
{
	typeof(perf_event_overflow) *event_overflow = (void *)perf_event_overflow_at;
	typeof(perf_callchain) *callchain = (void *)perf_callchain_at;
	struct core *core = begin_change();
	struct pt_regs regs = *interrupt;
	struct perf_sample_data data;

	perf_sample_data_init(&data, 0, period);
	if (event->attr.precise_ip || event->pmu == &ibs_pmu) {
		regs.ip = event_ip;
		regs.cs = (long)event_ip < 0 ? __KERNEL_CS : __USER_CS;
		if (event->attr.sample_type & PERF_SAMPLE_CALLCHAIN) {
			data.callchain = callchain(event, interrupt);
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 1, 0)
			data.sample_flags |= PERF_SAMPLE_CALLCHAIN;
#endif
		}
	}
	note_landing(&core->tally, period, interrupt, regs.ip);
	if (event_overflow(event, &data, &regs)) {
		core->tally.throttles++;
		fake_stop(event, 0);
	}
	end_change(core);
}

static void overflow(struct perf_event *event, struct pt_regs *regs)
{
	u64 period = event->hw.last_period;

	local64_set(&event->hw.period_left, event->hw.sample_period);
	event->hw.last_period = event->hw.sample_period;
	/* Changes of privilege are not seen, so a whole period is taken back if it ends in the wrong one. */
	if (user_mode(regs) ? event->attr.exclude_user : event->attr.exclude_kernel) {
		local64_sub(period, &event->count);
		return;
	}
	if (!skid_begin(event, period, regs))
		deliver(event, period, regs, skid_event_ip(regs));
}

static int on_nmi(unsigned int type, struct pt_regs *regs)
{
	typeof(perf_sample_event_took) *took = (void *)perf_sample_event_took_at;
	struct core *core = this_cpu_ptr(&cores);
	u64 start_ns = sched_clock(), samples = core->tally.samples;
	struct perf_event *event;
	int slot;

	if (!atomic_read(&core->nmi_sent))
		return NMI_DONE;
	/* Otherwise the overflow stays due, and the sender tries again. */
	if (!core->changing && is_counting(core)) {
		begin_change();
		for_each_running(event, core, slot)
			if (is_sampling_event(event) && local64_read(&event->hw.period_left) <= 0)
				overflow(event, regs);
		end_change(core);
	}
	if (core->tally.samples != samples) {
		u64 spent_ns = sched_clock() - start_ns;

		core->tally.handler_ns += spent_ns;
		/* As the real driver does. This is how the kernel lowers perf_event_max_sample_rate. */
		took(spent_ns / max(slowdown, 1u));
	}
	atomic_set(&core->nmi_sent, 0);
	return NMI_HANDLED;
}

static struct hrtimer watch;

static enum hrtimer_restart send_due_nmis(struct hrtimer *timer)
{
	/* It polls, because neither an NMI nor a context switch can safely set another CPU's timer. */
	u64 now_ns = ktime_get_mono_fast_ns(), next_ns = now_ns + max(poll_us, 50u) * NSEC_PER_USEC;
	int cpu;

	for_each_online_cpu(cpu) {
		struct core *core = per_cpu_ptr(&cores, cpu);
		u64 due_ns = READ_ONCE(core->due_ns);

		if (due_ns > now_ns)
			next_ns = min(next_ns, due_ns);
		else if (!atomic_xchg(&core->nmi_sent, 1))
			apic->send_IPI(cpu, NMI_VECTOR);
	}
	hrtimer_set_expires(timer, next_ns);
	return HRTIMER_RESTART;
}

static void start_watching(void *unused)
{
	hrtimer_init(&watch, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	watch.function = send_due_nmis;
	hrtimer_start(&watch, NSEC_PER_MSEC, HRTIMER_MODE_REL_PINNED_HARD);
}

static int show_tally(char *text, const struct kernel_param *unused)
{
	int cpu, length = 0;

#define SHOW(field)                                                            \
	do {                                                                   \
		u64 sum = 0;                                                   \
		for_each_possible_cpu(cpu)                                     \
			sum += per_cpu(cores, cpu).tally.field;                \
		length += sprintf(text + length, #field "=%llu ", sum);        \
	} while (0)
	SHOW(samples);
	SHOW(periods);
	SHOW(syscall_entry);
	SHOW(foreign_memory);
	SHOW(skidded);
	SHOW(throttles);
	SHOW(handler_ns);
	text[length - 1] = '\n';
	return length;
}

static int clear_tally(const char *text, const struct kernel_param *unused)
{
	int cpu;

	for_each_possible_cpu(cpu)
		per_cpu(cores, cpu).tally = (struct tally){};
	return 0;
}

static const struct kernel_param_ops tally_ops = { .get = show_tally, .set = clear_tally };
module_param_cb(tally, &tally_ops, NULL, 0644);
MODULE_PARM_DESC(tally, "Where the samples landed. Any write clears it");

/* Profilers read these to learn that there is a PMU, and how to encode its events, as on Intel. */
#define TEXT_FILE(name, text) \
	(&(&(struct perf_pmu_events_attr){ __ATTR(name, 0444, perf_event_sysfs_show, NULL), 0, text })->attr.attr)
#define FOLDER(folder, ...) \
	(&(struct attribute_group){ .name = folder, .attrs = (struct attribute *[]){ __VA_ARGS__, NULL } })

#define CORE_FOLDERS                                                                                   \
	FOLDER("format", TEXT_FILE(event, "config:0-7"), TEXT_FILE(umask, "config:8-15"),              \
	       TEXT_FILE(edge, "config:18"), TEXT_FILE(inv, "config:23"),                              \
	       TEXT_FILE(cmask, "config:24-31")),                                                      \
	FOLDER("events", TEXT_FILE(cpu-cycles, "event=0x3c"), TEXT_FILE(instructions, "event=0xc0")), \
	FOLDER("caps", TEXT_FILE(max_precise, "3"))

static const struct attribute_group *cpu_folders[] = { CORE_FOLDERS, NULL };
static const struct attribute_group *core_folders[] = { CORE_FOLDERS, FOLDER(NULL, TEXT_FILE(cpus, "0")), NULL };
static const struct attribute_group *atom_folders[] = { CORE_FOLDERS, FOLDER(NULL, TEXT_FILE(cpus, "1-7")), NULL };
static const struct attribute_group *ibs_folders[] = { FOLDER("format", TEXT_FILE(cnt_ctl, "config:19")), NULL };

static struct pmu core_pmu, atom_pmu;

static bool lacks(struct pmu *pmu, int cpu)
{
	return hybrid && (pmu == &core_pmu) != (cpu == 0);
}

/* Linux 5.10 knows no hybrid CPUs. */
#ifndef PERF_PMU_CAP_EXTENDED_HW_TYPE
#define PERF_PMU_CAP_EXTENDED_HW_TYPE 0
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0)
static int is_on_its_core(struct perf_event *event)
{
	return !lacks(event->pmu, smp_processor_id());
}
#define KIND_OF_CORE \
	.filter_match = is_on_its_core, .capabilities = PERF_PMU_CAP_EXTENDED_HW_TYPE | PERF_PMU_CAP_HETEROGENEOUS_CPUS
#else
#define KIND_OF_CORE .filter = lacks, .capabilities = PERF_PMU_CAP_EXTENDED_HW_TYPE
#endif

#define COUNTERS \
	.module = THIS_MODULE, .add = fake_add, .del = fake_del, .start = fake_start, .stop = fake_stop, .read = fake_read
#define CORE_PMU                                                                                             \
	{ COUNTERS, KIND_OF_CORE, .task_ctx_nr = perf_hw_context, .event_init = fake_event_init, \
	  .pmu_enable = fake_enable, .pmu_disable = fake_disable }

static struct pmu core_pmu = CORE_PMU, atom_pmu = CORE_PMU;
static struct pmu ibs_pmu = {
	COUNTERS,
	.task_ctx_nr = perf_invalid_context,
	.attr_groups = ibs_folders,
	.event_init = ibs_event_init,
	.check_period = ibs_check_period,
};

/* There is no cleaning up after a failure: the guest is thrown away. */
static int __init fake_pmu_init(void)
{
	int cpu;

	if (!boot_cpu_has(X86_FEATURE_HYPERVISOR))
		return -ENODEV;
	if (!perf_event_overflow_at || !perf_sample_event_took_at || !perf_callchain_at || !cpu_online(sender))
		return -EINVAL;
	for_each_possible_cpu(cpu)
		per_cpu(cores, cpu).due_ns = NEVER;
	core_pmu.attr_groups = hybrid ? core_folders : cpu_folders;
	atom_pmu.attr_groups = atom_folders;
	/* The kernel hands generic and cache events to whichever PMU has the type PERF_TYPE_RAW. */
	if (perf_pmu_register(&core_pmu, hybrid ? "cpu_core" : "cpu", PERF_TYPE_RAW) ||
	    (hybrid && perf_pmu_register(&atom_pmu, "cpu_atom", -1)) || perf_pmu_register(&ibs_pmu, "ibs_op", -1))
		return -EBUSY;
	WARN_ON(register_nmi_handler(NMI_LOCAL, on_nmi, 0, "fake_pmu"));
	WARN_ON(register_trace_cpu_idle(on_idle, NULL));
	WARN_ON(register_die_notifier(&skid_stepper));
	WARN_ON(smp_call_function_single(sender, start_watching, NULL, 1));
	return 0;
}
module_init(fake_pmu_init);

static void __exit fake_pmu_exit(void)
{
	hrtimer_cancel(&watch);
	unregister_die_notifier(&skid_stepper);
	unregister_trace_cpu_idle(on_idle, NULL);
	tracepoint_synchronize_unregister();
	unregister_nmi_handler(NMI_LOCAL, "fake_pmu");
	perf_pmu_unregister(&ibs_pmu);
	if (hybrid)
		perf_pmu_unregister(&atom_pmu);
	perf_pmu_unregister(&core_pmu);
}
module_exit(fake_pmu_exit);

MODULE_DESCRIPTION("A pretend core PMU whose overflows are real NMIs");
MODULE_LICENSE("GPL");
