//! A free function that calls a trait method that calls an inherent method.

use std::hint::black_box;
use std::time::Instant;

mod engine {
    use std::hint::black_box;

    pub struct Piston(pub u64);

    pub trait Stroke {
        fn stroke(&self) -> u64;
    }

    impl Piston {
        #[inline(never)]
        fn compress(&self) -> u64 {
            (0..self.0).fold(1, |value: u64, step| black_box(value.wrapping_mul(31) ^ step))
        }
    }

    impl Stroke for Piston {
        #[inline(never)]
        fn stroke(&self) -> u64 {
            black_box(self.compress())
        }
    }

    #[inline(never)]
    pub fn turn(part: &dyn Stroke) -> u64 {
        black_box(part.stroke())
    }
}

fn main() {
    println!("ready");
    let start = Instant::now();
    while start.elapsed().as_secs() < 120 {
        engine::turn(black_box(&engine::Piston(5_000_000)));
    }
}
