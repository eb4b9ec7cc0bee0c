//! The live table of `sampler top`.

mod draw;
mod screen;
mod state;
mod table;

use std::sync::mpsc::Receiver;
use std::time::Duration;

use ratatui::crossterm::event::{self, Event, KeyEventKind};
use sampler_profile::Profile;
use sampler_profile::view::{Options, View};
pub use screen::Screen;

use self::state::{Request, State};

const LOOK_FOR_UPDATES: Duration = Duration::from_millis(50);

pub enum Update {
    Profile(Box<Profile>),
    TargetEnded,
}

/// Returns when the user quits or the terminal is gone. `save` gives a line to show.
pub fn interact(screen: &Screen, updates: &Receiver<Update>, options: Options, save: &dyn Fn(&View<'_>) -> String) {
    let (mut state, mut is_stale) = (State::new(options), true);
    loop {
        for update in updates.try_iter() {
            state.receive(update);
            is_stale = true;
        }
        if std::mem::take(&mut is_stale) && !screen.draw(|frame| draw::draw(frame, &mut state)) {
            return;
        }
        let Ok(event) = event::poll(LOOK_FOR_UPDATES).and_then(|is_ready| is_ready.then(event::read).transpose())
        else {
            return;
        };
        is_stale = event.is_some();
        let Some(Event::Key(key)) = event else { continue };
        match Some(key).filter(|key| key.kind != KeyEventKind::Release).and_then(|key| state.press(key)) {
            Some(Request::Quit) => return,
            Some(Request::Save) => {
                state.message = state.view().map_or("Nothing to save yet".to_owned(), |view| save(&view))
            }
            None => {}
        }
    }
}
