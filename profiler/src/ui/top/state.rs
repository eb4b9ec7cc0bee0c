//! What the live table shows, and how keys change that.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::TableState;
use sampler_profile::view::{Frames, Options, Sort, View};
use sampler_profile::{Profile, Split};

use super::Update;
use super::table::{Row, callers_of, rows};

const PAGE: isize = 15;

pub enum Request {
    Quit,
    Save,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Own,
    Total,
    Recent,
}

pub struct State {
    pub options: Options,
    pub profile: Option<Split<Profile>>,
    earlier: Option<Split<Profile>>,
    /// The newest profile, while the table is paused.
    held_back: Option<Box<Profile>>,
    all_rows: Vec<Row>,
    /// Indexes into `all_rows`, filtered and in order.
    listed: Vec<usize>,
    pub cursor: TableState,
    /// Until the user moves it, the cursor stays on the first row and not on a function.
    has_moved: bool,
    pub order: Order,
    pub filter: String,
    pub is_typing: bool,
    pub is_paused: bool,
    pub has_ended: bool,
    /// `None` while the pane is closed.
    pub callers: Option<Vec<(String, f64)>>,
    pub message: String,
}

impl State {
    pub fn new(options: Options) -> Self {
        Self {
            order: if options.sort == Sort::Total { Order::Total } else { Order::Own },
            options,
            profile: None,
            earlier: None,
            held_back: None,
            all_rows: Vec::new(),
            listed: Vec::new(),
            cursor: TableState::default(),
            has_moved: false,
            filter: String::new(),
            is_typing: false,
            is_paused: false,
            has_ended: false,
            callers: None,
            message: String::new(),
        }
    }

    pub fn view(&self) -> Option<View<'_>> {
        self.profile.as_ref().map(|profile| profile.view(&self.options))
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.listed.iter().map(|&index| &self.all_rows[index])
    }

    pub fn selected(&self) -> Option<&Row> {
        self.rows().nth(self.cursor.selected()?)
    }

    pub fn receive(&mut self, update: Update) {
        match update {
            Update::TargetEnded => self.has_ended = true,
            Update::Profile(profile) if self.is_paused => self.held_back = Some(profile),
            Update::Profile(profile) => {
                self.earlier = self.profile.replace(Split::new(*profile, &self.options));
                self.rebuild();
            }
        }
    }

    fn rebuild(&mut self) {
        let selected = self.selected().filter(|_| self.has_moved).map(|row| row.key.clone());
        let earlier = self.earlier.as_ref().map(|profile| profile.view(&self.options));
        self.all_rows = self.view().map(|view| rows(&view, earlier.as_ref())).unwrap_or_default();
        let wanted = self.filter.to_lowercase();
        let matches =
            |row: &Row| [&row.display_name, &row.module].iter().any(|text| text.to_lowercase().contains(&wanted));
        self.listed = (0..self.all_rows.len()).filter(|&index| matches(&self.all_rows[index])).collect();
        let key = |index: usize| match (self.order, &self.all_rows[index]) {
            (Order::Own, row) => row.own_percent,
            (Order::Total, row) => row.total_percent,
            (Order::Recent, row) => row.recent_percent,
        };
        self.listed.sort_by(|&left, &right| key(right).total_cmp(&key(left)));
        let position = self.rows().position(|row| Some(&row.key) == selected.as_ref());
        self.select(position.unwrap_or(0));
    }

    fn select(&mut self, position: usize) {
        self.cursor.select(self.listed.len().checked_sub(1).map(|last| position.min(last)));
        if self.callers.is_some() {
            self.callers =
                Some(self.view().zip(self.selected()).map(|(view, row)| callers_of(&view, row)).unwrap_or_default());
        }
    }

    fn move_by(&mut self, rows: isize) {
        self.has_moved = true;
        self.select(self.cursor.selected().unwrap_or(0).saturating_add_signed(rows));
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Request> {
        self.message.clear();
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Some(Request::Quit),
            KeyCode::Char(_) if key.modifiers.contains(KeyModifiers::CONTROL) => {}
            KeyCode::Char(character) if self.is_typing => self.change(|state| state.filter.push(character)),
            KeyCode::Backspace if self.is_typing => self.change(|state| _ = state.filter.pop()),
            KeyCode::Enter if self.is_typing => self.is_typing = false,
            KeyCode::Esc => self.change(|state| (state.filter, state.is_typing, state.callers) = Default::default()),
            KeyCode::Char('q') => return Some(Request::Quit),
            KeyCode::Char('w') => return Some(Request::Save),
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Char('c') | KeyCode::Enter => {
                self.change(|state| state.callers = state.callers.is_none().then(Vec::new))
            }
            KeyCode::Char('p' | ' ') => {
                self.is_paused = !self.is_paused;
                self.held_back.take().into_iter().for_each(|profile| self.receive(Update::Profile(profile)));
            }
            KeyCode::Char('s') => self.change(|state| {
                state.order = after(state.order, &[Order::Own, Order::Total, Order::Recent]);
                state.has_moved = false;
            }),
            KeyCode::Char('f') => self.change(|state| {
                state.options.frames = after(
                    state.options.frames,
                    &[Frames::Mixed, Frames::Python, Frames::Native, Frames::All, Frames::Own],
                );
            }),
            KeyCode::Char('e') => self.change(|state| {
                let Some(view) = state.view() else { return };
                let events: Vec<_> = view.profile.events.iter().collect();
                state.options.show = Some(after(view.event, &events).name.clone());
            }),
            KeyCode::Up | KeyCode::Char('k') => self.move_by(-1),
            KeyCode::Down | KeyCode::Char('j') => self.move_by(1),
            KeyCode::PageUp => self.move_by(-PAGE),
            KeyCode::PageDown => self.move_by(PAGE),
            KeyCode::Home => self.move_by(isize::MIN),
            KeyCode::End => self.move_by(isize::MAX),
            _ => {}
        }
        None
    }

    fn change(&mut self, edit: impl FnOnce(&mut Self)) {
        edit(self);
        self.rebuild();
    }
}

fn after<T: Copy + PartialEq>(current: T, circle: &[T]) -> T {
    circle[circle.iter().position(|&item| item == current).map_or(0, |index| (index + 1) % circle.len())]
}
