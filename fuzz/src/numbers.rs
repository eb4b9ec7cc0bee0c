//! Puts extreme numbers into text, where changing single bytes would hardly ever make one.

const EXTREMES: [&str; 14] = [
    "0",
    "-1",
    "4294967295",
    "1152921504606846975",
    "2305843009213693951",
    "4611686018427387903",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "0xffffffffffffffff",
    "ffffffffffffffff",
    "1e-300",
    "1e10",
    "1.7e308",
];

/// Replaces one of the numbers in the first `size` bytes, and gives the new size.
pub fn make_one_extreme(bytes: &mut [u8], size: usize, choice: usize) -> Option<usize> {
    let is_part = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    let text = str::from_utf8(&bytes[..size]).ok()?.as_bytes();
    let starts: Vec<_> =
        (0..size).filter(|&at| is_part(&text[at]) && !text[..at].last().is_some_and(is_part)).collect();
    let start = starts[(choice / EXTREMES.len()).checked_rem(starts.len())?];
    let end = start + text[start..].iter().take_while(|byte| is_part(byte)).count();
    let changed = [&text[..start], EXTREMES[choice % EXTREMES.len()].as_bytes(), &text[end..]].concat();
    bytes.get_mut(..changed.len())?.copy_from_slice(&changed);
    Some(changed.len())
}
