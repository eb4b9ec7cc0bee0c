//! Puts the Python frames that Nuitka's compiled functions push beside the native frames of those functions.
//!
//! Such a frame has no anchor on the C stack, so it is first placed with its nearest interpreted
//! caller. Only the names of the native frames show where it belongs.

/// What the placing needs to know of a frame.
pub enum Frame<'a> {
    Interpreted,
    /// By its Python name.
    Compiled(&'a str),
    /// By the names of the function and of those inlined into it.
    Native(Vec<&'a str>),
}

/// Moves each compiled frame of `stack`, which starts at the leaf, to just inside its native frame.
pub fn place_compiled<'a, T: Copy>(stack: &mut [T], describe: impl Fn(T) -> Frame<'a>) {
    // The frames from here to the root are in place.
    let mut end = stack.len();
    while let Some(last) = end.checked_sub(1) {
        end = last;
        let Frame::Compiled(name) = describe(stack[last]) else { continue };
        let inside = (0..last).rev().map(|index| (index, describe(stack[index])));
        let own = inside.take_while(|(_, frame)| !matches!(frame, Frame::Interpreted)).find_map(|(index, frame)| {
            matches!(frame, Frame::Native(symbols) if symbols.iter().any(|symbol| implements(symbol, name)))
                .then_some(index)
        });
        let Some(own) = own else { continue };
        // The compiled frames that it called come along, and keep their order.
        stack[own..=last].sort_by_key(|&frame| matches!(describe(frame), Frame::Native(_)));
        end = own + stack[own..=last].iter().filter(|&&frame| !matches!(describe(frame), Frame::Native(_))).count() - 1;
    }
}

/// Whether `symbol` is Nuitka's for this function, as `impl_calc$$$function__1_leaf` is for `leaf`.
fn implements(symbol: &str, qualified_name: &str) -> bool {
    let name = qualified_name.rsplit('.').next().unwrap_or_default();
    if name.starts_with("<module") {
        return symbol.starts_with("module_code_") || symbol.starts_with("modulecode_");
    }
    let Some((_, own_part)) = symbol.rsplit_once("$$$") else { return false };
    let Some((_kind, numbered)) = own_part.split_once("__") else { return false };
    let found = numbered.trim_start_matches(|character: char| character.is_ascii_digit()).strip_prefix('_');
    let encode = |character: char| match character {
        _ if character.is_ascii() => character.to_string(),
        _ => format!("$${}$", u32::from(character)),
    };
    let name: String = name.trim_matches(['<', '>']).chars().map(encode).collect();
    // The body of a generator or a coroutine has a suffix.
    found.and_then(|found| found.strip_prefix(&name)).is_some_and(|rest| matches!(rest, "" | "_context"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes and gives the frames root first. A compiled frame is marked `*`, and an interpreted one `!`.
    fn placed(stack: &str) -> String {
        let mut frames: Vec<_> = stack.rsplit(' ').collect();
        place_compiled(&mut frames, |frame| match frame.split_at(1) {
            ("*", name) => Frame::Compiled(name),
            ("!", _) => Frame::Interpreted,
            _ => Frame::Native(vec![frame]),
        });
        frames.reverse();
        frames.join(" ")
    }

    #[test]
    fn each_level_of_a_recursion_gets_its_own_frame() {
        assert_eq!(
            placed("!main *f *f *A.g call m$$$function__1_f m$$$function__1_f m$$$genobj__1_g_context add"),
            "!main call m$$$function__1_f *f m$$$function__1_f *f m$$$genobj__1_g_context *A.g add"
        );
    }

    #[test]
    fn a_frame_is_not_moved_past_an_interpreted_one() {
        let stack = "*f stripped !back m$$$function__1_f";
        assert_eq!(placed(stack), stack);
    }
}
