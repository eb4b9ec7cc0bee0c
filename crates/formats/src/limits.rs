//! Limits on the files that are read, far above any real profile. Beyond them a file is refused.

/// A file's size, after unpacking.
pub const MOST_BYTES: u64 = 4 << 30;
pub const LONGEST_LINE_BYTES: usize = 16 << 20;
/// Frames in one stack.
pub const DEEPEST_STACK: usize = 100_000;
/// Frames in all distinct stacks, in formats that give a stack as a path in a tree.
pub const MOST_FRAMES: usize = 1 << 27;
/// How many times its packed size a large gzip file may unpack to. Gzip itself ends near 1000.
pub const TIGHTEST_PACKING: u64 = 400;
/// All functions' names and files together, in formats that can repeat one by a reference.
pub const MOST_NAME_BYTES: u64 = 1 << 30;
