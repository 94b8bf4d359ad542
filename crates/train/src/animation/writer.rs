//! Pictures as a GIF, in which each frame holds only what has changed.

use gif::{DisposalMethod, Encoder, Frame, Repeat};

use super::Picture;
use crate::{Error, Result};

/// A GIF counts time in hundredths of a second. Viewers slow down frames that are shorter than this.
const SHORTEST: f64 = 2.0;
/// A small picture is enlarged by a whole factor, up to this many pixels a side.
const SIDE: usize = 320;

pub struct GifWriter {
    /// The length of a step and of the whole, and how much is filled, in hundredths of a second.
    step: f64,
    length: f64,
    filled: f64,
    steps: u32,
    /// The file so far, and what it shows at its end.
    output: Option<(Encoder<Vec<u8>>, Picture)>,
}

fn refuse(cause: impl ToString) -> Error {
    Error::Input(cause.to_string())
}

impl GifWriter {
    pub fn new(fps: f64, seconds: f64) -> Self {
        Self { step: 100.0 / fps, length: 100.0 * seconds, filled: 0.0, steps: 0, output: None }
    }

    /// Lets one step pass, and shows it if there is time for a frame.
    pub fn advance(&mut self, draw: impl FnOnce() -> Result<Picture>) -> Result<()> {
        self.steps = self.steps.saturating_add(1);
        let end = (f64::from(self.steps) * self.step).max(SHORTEST).min(self.length).round();
        if end - self.filled < SHORTEST {
            return Ok(());
        }
        let picture = draw()?;
        let (width, height) = (picture.width, picture.height());
        if ![width, height].iter().all(|side| (1..=u16::MAX.into()).contains(side)) {
            return Err(refuse(format!("a GIF cannot be {width} by {height} pixels")));
        }
        let zoom = (SIDE / width.max(height)).max(1);
        let (mut encoder, before) = match self.output.take() {
            Some((_, before)) if (before.width, before.height()) != (width, height) => {
                return Err(refuse("its pictures differ in size"));
            }
            Some((encoder, before)) => (encoder, Some(before)),
            None => {
                let [width, height] = [width, height].map(|side| (zoom * side) as u16);
                let mut encoder = Encoder::new(Vec::new(), width, height, &[]).map_err(refuse)?;
                encoder.set_repeat(Repeat::Infinite).map_err(refuse)?;
                (encoder, None)
            }
        };
        let delay = (end - self.filled) as u16;
        let frame = Frame { delay, ..change(before.as_ref(), &picture, zoom) };
        encoder.write_frame(&frame).map_err(refuse)?;
        (self.output, self.filled) = (Some((encoder, picture)), end);
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        self.output.ok_or_else(|| refuse("nothing was drawn"))?.0.into_inner().map_err(refuse)
    }
}

/// The least rectangle that turns `before` into `now`, clear where they agree.
fn change(before: Option<&Picture>, now: &Picture, zoom: usize) -> Frame<'static> {
    let differs = |at: usize| before.is_none_or(|before| before.pixels[at] != now.pixels[at]);
    let places = (0..now.pixels.len()).filter(|&at| differs(at));
    let spots = places.map(|at| [at % now.width, at / now.width]).map(|[x, y]| [x, y, x, y]);
    let around = |a: [usize; 4], b: [usize; 4]| {
        [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
    };
    let [left, top, right, bottom] = spots.reduce(around).unwrap_or_default();
    let (columns, rows) = (zoom * left..zoom * (right + 1), zoom * top..zoom * (bottom + 1));
    let mut colours = Vec::with_capacity(4 * columns.len() * rows.len());
    for row in rows.clone() {
        for at in columns.clone().map(|column| row / zoom * now.width + column / zoom) {
            let [red, green, blue] = now.pixels[at];
            colours.extend([red, green, blue, if differs(at) { u8::MAX } else { 0 }]);
        }
    }
    Frame {
        left: columns.start as u16,
        top: rows.start as u16,
        dispose: DisposalMethod::Keep,
        ..Frame::from_rgba_speed(columns.len() as u16, rows.len() as u16, &mut colours, 10)
    }
}
