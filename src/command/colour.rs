//! Colour for a terminal.

use std::io::{self, Write};

use anstream::AutoStream;
use anstream::stream::{AsLockedWrite, RawStream};
use clap::builder::styling::{AnsiColor, Style};

use crate::render::{Tone, Toned};

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Good => AnsiColor::Green.on_default().bold(),
        Tone::Bad => AnsiColor::Red.on_default().bold(),
        Tone::Caution => AnsiColor::Yellow.on_default().bold(),
        Tone::Faint => Style::new().dimmed(),
        Tone::Heading => Style::new().bold(),
    }
}

/// The stream takes the colour out again, unless it leads to a terminal that wants it.
pub fn write(
    mut stream: AutoStream<impl RawStream + AsLockedWrite>,
    text: &Toned,
) -> io::Result<()> {
    let paint = |(tone, part): &(Tone, String)| format!("{0}{part}{0:#}", style(*tone));
    stream.write_all(text.parts().iter().map(paint).collect::<String>().as_bytes())
}
