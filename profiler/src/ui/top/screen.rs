//! Takes over the terminal, and gives it back.

use std::io::{self, Stdout, stdout};
use std::sync::{Arc, Mutex, PoisonError};

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use ratatui::crossterm::{cursor, execute};
use ratatui::{Frame, Terminal};

/// `None` once the terminal is given back.
#[derive(Clone)]
pub struct Screen(Arc<Mutex<Option<Terminal<CrosstermBackend<Stdout>>>>>);

/// Gives the terminal back when it is dropped, whatever the drawing thread is doing.
pub struct Restorer(Screen);

impl Screen {
    pub fn take_over() -> io::Result<(Self, Restorer)> {
        let screen = Self(Arc::new(Mutex::new(Some(Terminal::new(CrosstermBackend::new(stdout()))?))));
        let restorer = Restorer(screen.clone());
        // The message of a panic would otherwise vanish with the screen.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if std::thread::current().name() == Some("main") {
                restore();
            }
            report(panic);
        }));
        enable_raw_mode()?;
        execute!(stdout(), EnterAlternateScreen)?;
        Ok((screen, restorer))
    }

    /// False if the terminal is gone.
    pub(super) fn draw(&self, render: impl FnOnce(&mut Frame<'_>)) -> bool {
        let mut terminal = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        terminal.as_mut().is_some_and(|terminal| terminal.draw(render).is_ok())
    }
}

impl Drop for Restorer {
    fn drop(&mut self) {
        // Its own `drop` would print an error, and so panic, after a hang-up.
        std::mem::forget(self.0.0.lock().unwrap_or_else(PoisonError::into_inner).take());
        restore();
    }
}

fn restore() {
    let _ = disable_raw_mode();
    let _ = execute!(stdout(), LeaveAlternateScreen, cursor::Show);
}
