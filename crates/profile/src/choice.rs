//! Settings that a user picks by name. The command line builds its help and its parsers from these.

pub trait Choice: Copy + PartialEq + Send + Sync + 'static {
    /// Those that can be picked, in the order of the help.
    const ALL: &'static [Self];

    fn name(self) -> &'static str;

    fn help(self) -> &'static str;
}

/// Implements [`Choice`] for an enum, from a name and a line of help for each variant.
#[macro_export]
macro_rules! choices {
    ($enum:ty { $($variant:ident => ($name:literal, $help:literal),)+ }) => {
        impl $crate::Choice for $enum {
            const ALL: &'static [Self] = &[$(Self::$variant),+];

            fn name(self) -> &'static str {
                [$($name),+][Self::ALL.iter().take_while(|&&other| other != self).count()]
            }

            fn help(self) -> &'static str {
                [$($help),+][Self::ALL.iter().take_while(|&&other| other != self).count()]
            }
        }
    };
}
