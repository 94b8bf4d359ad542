//! Renderers for what is made of cells: observations that are pictures, and grid worlds.

use valiter_env::Space;
use valiter_learn::neural;
use valiter_problems::models::Grid;

use super::{Picture, Renderer};

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
pub const BLUE: [u8; 3] = [0, 114, 178];
pub const ORANGE: [u8; 3] = [230, 159, 0];
pub const GREEN: [u8; 3] = [0, 158, 115];
const RED: [u8; 3] = [213, 94, 0];
const PINK: [u8; 3] = [204, 121, 167];
const PLANES: [[u8; 3]; 7] = [BLUE, ORANGE, GREEN, RED, PINK, [86, 180, 233], [240, 228, 66]];
pub const DARK: [u8; 3] = [68; 3];

/// Planes of bits get a colour each. Three channels are red, green and blue, and so are four if the
/// last is opaque throughout. Any other channels, and a fourth axis, are taken for a stack of frames,
/// of which the last is shown.
pub fn of_image(observations: &Space) -> Option<Renderer> {
    let (shape, bits) = match observations {
        Space::Image { shape, high } => (shape, *high == 1),
        Space::Box { shape, .. } if neural::Picture::by_default(observations).is_some() => {
            (shape, false)
        }
        _ => return None,
    };
    let neural::Picture { image, depth, scale } = neural::Picture::of(observations)?;
    let size: usize = shape.iter().rev().take(3).product();
    let (width, channels) = (image.width, size / image.area());
    let between_channels = if depth == 1 { image.area() } else { 1 };
    let draw = move |observation: &[f32]| {
        let frame = &observation[observation.len() - size..];
        let level = |pixel: usize, channel: usize| {
            (frame[pixel * depth + channel * between_channels] * scale * 255.0).round() as u8
        };
        let has_alpha = channels == 4 && (0..size / 4).all(|pixel| level(pixel, 3) == 255);
        let colour = |pixel: usize| {
            let level = |channel: usize| level(pixel, channel);
            match channels {
                2.. if bits => (0..channels)
                    .rfind(|&plane| level(plane) > 0)
                    .map_or([0; 3], |plane| PLANES[plane % PLANES.len()]),
                _ if channels == 3 || has_alpha => [0, 1, 2].map(level),
                _ => [level(channels - 1); 3],
            }
        };
        Ok(Picture { width, pixels: (0..size / channels).map(colour).collect() })
    };
    Some(Renderer { fps: None, draw: Box::new(draw) })
}

/// The map as a chequerboard, with the agent's cell in blue.
pub fn of_grid(grid: &Grid) -> Renderer {
    let width = grid.shape().1;
    let colour = |(cell, letter): (usize, u8)| match letter {
        b'#' => DARK,
        b'G' | b'T' => GREEN,
        b'H' | b'C' => RED,
        b'X' => ORANGE,
        b'A' | b'a' | b'B' | b'b' => PINK,
        _ => [[255; 3], [238; 3]][(cell / width + cell % width) % 2],
    };
    let map = Picture { width, pixels: grid.letters().bytes().enumerate().map(colour).collect() };
    let draw = move |state: &[f32]| {
        let mut picture = map.clone();
        picture.pixels[state[0] as usize] = BLUE;
        Ok(picture)
    };
    Renderer { fps: None, draw: Box::new(draw) }
}
