//! What Python calls: the module's functions, and the hooks that they make.

use std::cell::Cell;
use std::ffi::{CStr, c_int};

use crate::batch::Event;
use crate::cpython::{Frame, Function, Method, Object, ProfileHook, Result, set_profile, wrong_arguments};
use crate::tracer::{self, Package};

/// Declares functions by their names in Python, and patterns for what they are bound to and given.
macro_rules! functions {
    ($($kind:ident $name:literal ($bound:pat, $arguments:pat) $body:block)+) => {$(
        struct $kind;

        impl Function for $kind {
            const NAME: &CStr = $name;

            fn call($bound: &Object, arguments: &[Object]) -> Result<Object> {
                match arguments {
                    $arguments => $body,
                    _ => Err(wrong_arguments()),
                }
            }
        }
    )+};
}

pub const METHODS: &[Method] = &[
    Method::of::<Connect>(),
    Method::of::<Route>(),
    Method::of::<ForgetPlans>(),
    Method::of::<ForgetThreads>(),
    Method::of::<SendBatch>(),
    Method::of::<Begin>(),
    Method::of::<End>(),
    Method::of::<Callback>(),
    Method::of::<SetProfile>(),
    Method::END,
];

functions! {
    Connect c"connect" (_, [plan, thread_id, flush, describing, is_describing]) {
        let [plan, thread_id, flush, describing, is_describing] =
            [plan, thread_id, flush, describing, is_describing].map(Object::clone);
        tracer::connect(Package { plan, thread_id, flush, describing, is_describing });
        Ok(Object::none())
    }
    Route c"route" (_, [in_child, queues @ ..]) {
        tracer::route(queues.to_vec(), in_child.is_true()?).map(|()| Object::none())
    }
    ForgetPlans c"forget_plans" (_, []) {
        tracer::forget_plans();
        Ok(Object::none())
    }
    ForgetThreads c"forget_threads" (_, []) {
        tracer::forget_threads();
        Ok(Object::none())
    }
    SendBatch c"send" (_, []) {
        tracer::send().map(|()| Object::none())
    }
    Begin c"begin" (_, [subject]) {
        Object::boolean(tracer::take(Event::Call, subject)?)
    }
    End c"end" (_, [subject]) {
        Object::boolean(tracer::take(Event::Return, subject)?)
    }
    Callback c"callback" (_, [kind, otherwise]) {
        let method = match kind.to_text()?.as_str() {
            "C" => const { &Method::of::<OnCall>() },
            "c" => const { &Method::of::<OnResumption>() },
            "R" => const { &Method::of::<OnReturn>() },
            _ => return Err(wrong_arguments()),
        };
        method.bound_to(otherwise)
    }
    OnCall c"on_call" (otherwise, arguments @ [_, ..]) {
        monitor(Event::Call, otherwise, arguments)
    }
    OnResumption c"on_resumption" (otherwise, arguments @ [_, ..]) {
        monitor(Event::Resumption, otherwise, arguments)
    }
    OnReturn c"on_return" (otherwise, arguments @ [_, ..]) {
        monitor(Event::Return, otherwise, arguments)
    }
    SetProfile c"set_profile" (_, [hook, hears_c_calls]) {
        let hears_c_calls = hears_c_calls.is_true()?;
        HOOKED_IN.set(tracer::epoch());
        if hears_c_calls { set_profile::<Hook<true>>(hook) } else { set_profile::<Hook<false>>(hook) }
        Ok(Object::none())
    }
}

/// A callback of `sys.monitoring`, whose first argument is the code.
#[inline]
fn monitor(event: Event, otherwise: &Object, arguments: &[Object]) -> Result<Object> {
    if tracer::take(event, &arguments[0])? { Ok(Object::none()) } else { otherwise.call(arguments) }
}

thread_local! {
    /// The epoch in which the package last confirmed this thread's hook. It cannot take the hook out from another thread.
    static HOOKED_IN: Cell<u64> = const { Cell::new(0) };
}

struct Hook<const HEARS_C_CALLS: bool>;

impl<const HEARS_C_CALLS: bool> ProfileHook for Hook<HEARS_C_CALLS> {
    fn hear(hook: &Object, frame: &Frame, what: c_int, value: &Object) -> Result<()> {
        let (word, event) = match what {
            0 => ("call", Some(Event::Call)),
            3 => ("return", Some(Event::Return)),
            4 if HEARS_C_CALLS => ("c_call", None),
            5 | 6 if HEARS_C_CALLS => ("c_return", None),
            _ => return Ok(()),
        };
        let is_confirmed = HOOKED_IN.get() == tracer::epoch();
        if is_confirmed
            && let Some(event) = event
            && tracer::take(event, &frame.code()?)?
        {
            return Ok(());
        }
        // The hook may take itself out, which drops the interpreter's reference to it.
        let arguments = [frame.object().clone(), Object::text(word)?, value.clone(), Object::boolean(is_confirmed)?];
        hook.clone().call(&arguments).map(drop)
    }
}
