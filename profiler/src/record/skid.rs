//! Puts a precise event's own instruction at the leaf of its stack.
//!
//! The stack is walked from the interrupt, which comes some instructions after the event. In
//! between, the thread may have called a function or returned from one.

use sampler_ebpf::records::NativeFrame;
use sampler_ebpf::unwind::CodeAddress;

/// `function_of` gives the start of the function around an address.
pub fn correct(frames: &mut Vec<NativeFrame>, event_ip: u64, function_of: impl Fn(CodeAddress) -> Option<u64>) {
    let ip = CodeAddress::interrupted(event_ip);
    let (Some(function), Some(leaf)) = (function_of(ip), frames.first().copied()) else { return };
    match frames.iter().take(2).position(|frame| function_of(frame.ip) == Some(function)) {
        Some(index) => {
            frames.drain(..index);
            frames[0].ip = ip;
        }
        None => frames.insert(0, NativeFrame { ip, sp: leaf.sp.wrapping_sub(8) }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_event_is_in_the_leaf_its_caller_or_a_function_that_has_returned() {
        let corrected = |event_ip| {
            let mut frames =
                [0x110, 0x210, 0x310].map(|ip| NativeFrame { ip: CodeAddress::interrupted(ip), sp: ip }).into();
            correct(&mut frames, event_ip, |ip| (ip.get() < 0x1000).then_some(ip.get() & !0xff));
            frames.iter().map(|frame| frame.ip.get()).collect::<Vec<_>>()
        };
        assert_eq!(corrected(0x104), [0x104, 0x210, 0x310]);
        assert_eq!(corrected(0x204), [0x204, 0x310]);
        assert_eq!(corrected(0x404), [0x404, 0x110, 0x210, 0x310]);
        assert_eq!(corrected(0x2000), [0x110, 0x210, 0x310]);
    }
}
