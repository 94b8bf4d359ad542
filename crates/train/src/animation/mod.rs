//! Rendering an environment as a GIF while a policy plays in it.

mod scenes;
mod screen;
mod writer;

use std::path::PathBuf;

use valiter_env::{self as env, Action, Environment, Random, Spec, Step};

use crate::{Error, Result};
use crate::{Problem, Settings, folder};
use writer::GifWriter;

/// The frames a second of an environment that has no frame rate of its own.
const FPS: f64 = 8.0;

/// A picture in colour.
#[derive(Clone, Debug, PartialEq)]
pub struct Picture {
    /// The length of a row.
    pub width: usize,
    /// Red, green and blue, row by row from the top.
    pub pixels: Vec<[u8; 3]>,
}

impl Picture {
    fn height(&self) -> usize {
        self.pixels.len() / self.width.max(1)
    }
}

/// Draws one environment.
#[allow(clippy::type_complexity)]
pub struct Renderer {
    /// How many of its steps make a second, if it says.
    pub fps: Option<f64>,
    /// The environment as it stands, given its observation.
    pub draw: Box<dyn FnMut(&[f32]) -> Result<Picture> + Send>,
}

/// The animation to make.
#[derive(Clone, Debug)]
pub struct Gif {
    /// Its file.
    pub path: PathBuf,
    /// The longest that it may last.
    pub seconds: f64,
}

impl Gif {
    /// The default of [`seconds`](Self::seconds).
    pub const SECONDS: f64 = 20.0;

    fn check(&self) -> Result<()> {
        let refuse =
            |cause| Err(Error::Input(format!("cannot write {}: {cause}", self.path.display())));
        if !self.path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gif")) {
            refuse("its name must end in .gif")
        } else if !self.path.with_file_name(".").is_dir() {
            refuse("its folder does not exist")
        } else if !(0.1..=3600.0).contains(&self.seconds) {
            refuse("it must last from 0.1 to 3600 seconds")
        } else {
            Ok(())
        }
    }
}

/// An environment whose first moments go into a GIF.
pub(crate) struct Recorder {
    environment: Box<dyn Environment>,
    renderer: Renderer,
    writer: GifWriter,
    path: PathBuf,
}

impl Recorder {
    pub fn open(problem: &Problem, settings: &Settings, gif: &Gif) -> Result<Self> {
        gif.check()?;
        let (environment, own) = match problem {
            Problem::Foreign(factory) => factory.open_with_renderer(settings)?,
            Problem::BuiltIn(listing) => (problem.open_one(settings)?, scenes::of(listing.id)),
            Problem::Rules(_) => (problem.open_one(settings)?, None),
            Problem::Model { grid, .. } => {
                (problem.open_one(settings)?, grid.as_deref().map(screen::of_grid))
            }
        };
        let Some(renderer) = own.or_else(|| screen::of_image(&environment.spec().observations))
        else {
            let needed = match problem {
                Problem::Model { .. } | Problem::Rules(_) => "among models, only grid worlds can",
                _ => "it needs the render mode \"rgb_array\", or images as observations",
            };
            return Err(Error::Input(format!("{} cannot be drawn: {needed}", problem.name())));
        };
        let fps = renderer.fps.filter(|fps| fps.is_finite() && *fps > 0.0).unwrap_or(FPS);
        Ok(Self {
            environment,
            renderer,
            writer: GifWriter::new(fps, gif.seconds),
            path: gif.path.clone(),
        })
    }

    pub fn save(self) -> Result<()> {
        folder::write(&self.path, &self.writer.finish()?)
    }

    fn add_frame(&mut self) -> env::Result<()> {
        let added = self.writer.advance(|| (self.renderer.draw)(self.environment.observation()));
        added.map_err(|error| match error {
            Error::Foreign(error) => env::Error::Foreign(error),
            other => env::Error::Invalid(format!("{} cannot be drawn: {other}", self.spec().name)),
        })
    }
}

impl Environment for Recorder {
    fn is_independent(&self) -> bool {
        false
    }

    fn spec(&self) -> &Spec {
        self.environment.spec()
    }

    fn reset(&mut self, random: &mut Random) -> env::Result<()> {
        self.environment.reset(random)?;
        self.add_frame()
    }

    fn step(&mut self, action: Action<'_>, random: &mut Random) -> env::Result<Step> {
        let step = self.environment.step(action, random)?;
        self.add_frame().map(|()| step)
    }

    fn observation(&self) -> &[f32] {
        self.environment.observation()
    }

    fn legal(&self) -> Option<&[u32]> {
        self.environment.legal()
    }

    fn info(&self, figures: &mut [f64]) -> env::Result<()> {
        self.environment.info(figures)
    }

    fn reseed(&mut self) {
        self.environment.reseed();
    }
}
