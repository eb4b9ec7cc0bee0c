//! Loops whose body the verifier checks once, and not for each round.
//!
//! `bpf_loop` does that. The baseline programs must do without it, and call a global function for each round, which
//! is also checked once. But such a function takes only numbers, so it must find the loop's state again.

/// A loop body. It keeps whatever changes in a map value and not in `self`: otherwise the
/// verifier tells each round from the last, and gives up.
pub trait Repeat: Sized {
    /// Rounds for each call from the kernel: 1 or 2. Where returns are guarded against speculation, a call
    /// costs as much as a frame. The loop's bound must be a multiple of this.
    const UNROLLED: u32 = 1;

    /// False ends the loop.
    fn round(&mut self) -> bool;

    #[inline(always)]
    fn unrolled_rounds(&mut self) -> bool {
        self.round() && (Self::UNROLLED < 2 || self.round())
    }

    #[cfg(not(feature = "baseline"))]
    #[inline(always)]
    fn repeat(mut self, most: u32) {
        extern "C" fn callback<T: Repeat>(_: u64, body: &mut T) -> u64 {
            (!body.unrolled_rounds()).into()
        }
        let (callback, body) = (callback::<Self> as *mut core::ffi::c_void, (&raw mut self).cast());
        // SAFETY: the callback's second argument is the pointer passed here, which outlives the call.
        unsafe { aya_ebpf::helpers::generated::bpf_loop(most / Self::UNROLLED, callback, body, 0) };
    }

    /// The verifier follows each round of this, so a long loop replaces it by [`repeat_by_lane`].
    #[cfg(feature = "baseline")]
    #[inline(always)]
    fn repeat(mut self, most: u32) {
        let _ = (0..most / Self::UNROLLED).all(|_| self.unrolled_rounds());
    }
}

/// The verifier keeps at most 8,192 branches in mind, so a long loop has two levels of up to this many rounds.
#[cfg(feature = "baseline")]
pub const LONGEST_COUNT: u32 = 128;

/// The compiler must not merge the two bounds, since the verifier would not see that the result is small.
#[cfg(feature = "baseline")]
#[inline(always)]
pub fn count_to(most: u32, mut round: impl FnMut(u32) -> bool) -> bool {
    (0..LONGEST_COUNT).all(|done| done < crate::maps::opaque(&most) && round(done))
}

/// Defines [`Repeat::repeat`] for the baseline programs. It takes names for two global functions, the way from the
/// body to its sample, and the way from that sample's scratch space back to the body.
macro_rules! repeat_by_lane {
    ($round:ident, $rounds:ident, |$body:ident| $sample:expr, |$scratch:ident| $resume:expr) => {
        #[cfg(feature = "baseline")]
        #[inline(always)]
        fn repeat(self, most: u32) {
            #[unsafe(no_mangle)]
            #[inline(never)]
            extern "C" fn $round(lane: u32) -> u32 {
                let body = $crate::scratch::of_lane(lane).and_then(|$scratch| $resume);
                body.is_some_and(|mut body| body.unrolled_rounds()).into()
            }

            #[unsafe(no_mangle)]
            #[inline(never)]
            extern "C" fn $rounds(lane: u32, most: u32) -> u32 {
                $crate::repeat::count_to(most, |_| $round(lane) != 0).into()
            }

            let $body = &self;
            let (lane, most) = ($sample.lane.into(), most / Self::UNROLLED);
            let step = $crate::repeat::LONGEST_COUNT;
            $crate::repeat::count_to(most.div_ceil(step), |done| $rounds(lane, most - done * step) != 0);
        }
    };
}
pub(crate) use repeat_by_lane;
