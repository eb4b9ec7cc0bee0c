//! A family of colours for each kind of frame. All are light enough for dark text.

use std::fmt;

use crate::display_names::{DisplayName, Kind};

#[derive(Clone, Copy)]
pub struct Colour(pub [u8; 3]);

impl Colour {
    /// `share` is from 0, for this colour, to 1, for the other.
    pub fn towards(self, other: Self, share: f64) -> Self {
        Self([0, 1, 2].map(|part| (f64::from(self.0[part]) * (1.0 - share) + f64::from(other.0[part]) * share) as u8))
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "#{:02x}{:02x}{:02x}", self.0[0], self.0[1], self.0[2])
    }
}

#[derive(Clone, Copy)]
pub enum Fill {
    Plain(Colour),
    /// Stripes at an angle in degrees. The legend must have it, since that is where it is defined.
    Hatched(Colour, i32),
}

impl Fill {
    /// The element that the fill refers to, if any.
    pub fn definition(self) -> String {
        let Self::Hatched(colour, angle) = self else { return String::new() };
        let pale = colour.towards(Colour([0xff; 3]), 0.55);
        format!(
            r#"<pattern id="hatch{angle}" width="7" height="7" patternUnits="userSpaceOnUse" patternTransform="rotate({angle})"><rect width="7" height="7" fill="{pale}"/><rect width="3.5" height="7" fill="{colour}"/></pattern>"#
        )
    }
}

impl From<Colour> for Fill {
    fn from(colour: Colour) -> Self {
        Self::Plain(colour)
    }
}

impl fmt::Display for Fill {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(colour) => colour.fmt(formatter),
            Self::Hatched(_, angle) => write!(formatter, "url(#hatch{angle})"),
        }
    }
}

fn shade(kind: Kind, share: f64) -> Colour {
    let (deep, pale) = match kind {
        Kind::Python => ([0x6c, 0xa9, 0xf0], [0xa9, 0xd6, 0xfb]),
        Kind::Native => ([0xf6, 0xa2, 0x4e], [0xfd, 0xd6, 0x85]),
        Kind::Kernel => ([0x68, 0xc4, 0x8c], [0xb0, 0xe4, 0xab]),
        Kind::Unknown => ([0xb9, 0xbd, 0xc4], [0xd4, 0xd7, 0xdc]),
        Kind::Group => ([0xd9, 0xd5, 0xee], [0xe4, 0xe1, 0xf4]),
    };
    Colour(deep).towards(Colour(pale), share)
}

pub fn of_kind(kind: Kind) -> Colour {
    shade(kind, 0.4)
}

/// A name has the same shade in every graph.
pub fn of_name(display_name: &DisplayName) -> Colour {
    shade(display_name.kind, f64::from(crc32fast::hash(display_name.text.as_bytes())) / f64::from(u32::MAX))
}
