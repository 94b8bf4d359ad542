//! Renderers for the built-in control tasks, which draw each from its observation.

use tiny_skia::{Color, LineCap, LineJoin, Paint, PathBuilder, Pixmap, Stroke, Transform};
use valiter_problems::envs::{Acrobot, CartPole, MountainCar, Pendulum};

use super::screen::{BLUE, DARK, GREEN, ORANGE};
use super::{Picture, Renderer};

type Point = [f32; 2];

/// The renderer for the environment `id`, at the frame rate of its Gymnasium namesake.
pub fn of(id: &str) -> Option<Renderer> {
    // The lower left corner of the view, and its upper right one.
    let (fps, view, scene): (_, _, fn(&mut Canvas, &[f32])) = match id {
        Acrobot::ID => (15.0, [[-2.2, -2.2], [2.2, 2.2]], acrobot),
        CartPole::ID => (50.0, [[-2.8, -0.5], [2.8, 1.5]], cart_pole),
        MountainCar::ID => (30.0, [[-1.3, -0.4], [0.7, 0.55]], mountain_car),
        Pendulum::ID => (30.0, [[-1.3, -1.3], [1.3, 1.3]], pendulum),
        _ => return None,
    };
    let draw = move |observation: &[f32]| {
        let mut canvas = Canvas::new(view);
        scene(&mut canvas, observation);
        let pixels = canvas.pixmap.pixels().iter().map(|it| [it.red(), it.green(), it.blue()]);
        Ok(Picture { width: canvas.pixmap.width() as usize, pixels: pixels.collect() })
    };
    Some(Renderer { fps: Some(fps), draw: Box::new(draw) })
}

fn acrobot(canvas: &mut Canvas, seen: &[f32]) {
    let [cos1, sin1, cos2, sin2] = [0, 1, 2, 3].map(|at| seen[at]);
    let elbow = [sin1, -cos1];
    let tip = [sin1 + sin1 * cos2 + cos1 * sin2, -cos1 - cos1 * cos2 + sin1 * sin2];
    canvas.line(GREEN, 0.03, [[-2.2, 1.0], [2.2, 1.0]]);
    canvas.line(BLUE, 0.2, [[0.0, 0.0], elbow, tip]);
    canvas.dot(DARK, 0.1, [0.0, 0.0]);
    canvas.dot(ORANGE, 0.14, elbow);
}

fn cart_pole(canvas: &mut Canvas, seen: &[f32]) {
    let (x, (sin, cos)) = (seen[0], seen[2].sin_cos());
    canvas.line(DARK, 0.02, [[-2.4, 0.0], [2.4, 0.0]]);
    canvas.line(BLUE, 0.25, [[x - 0.15, 0.0], [x + 0.15, 0.0]]);
    canvas.line(ORANGE, 0.08, [[x, 0.05], [x + sin, 0.05 + cos]]);
}

fn mountain_car(canvas: &mut Canvas, seen: &[f32]) {
    let above = |x: f32, height: f32| [x, 0.3 * (3.0 * x).sin() + height];
    canvas.line(DARK, 0.01, (-60..=30).map(|step| above(step as f32 / 50.0, 0.0)));
    canvas.line(GREEN, 0.02, [above(0.5, 0.0), above(0.5, 0.18)]);
    canvas.line(BLUE, 0.07, [above(seen[0] - 0.03, 0.045), above(seen[0] + 0.03, 0.045)]);
}

fn pendulum(canvas: &mut Canvas, seen: &[f32]) {
    canvas.line(BLUE, 0.16, [[0.0, 0.0], [-seen[1], seen[0]]]);
    canvas.dot(ORANGE, 0.08, [0.0, 0.0]);
}

/// A white sheet in a task's own units, with y upwards.
struct Canvas {
    pixmap: Pixmap,
    view: Transform,
}

impl Canvas {
    const AREA: f32 = 80_000.0;

    fn new([[left, bottom], [right, top]]: [Point; 2]) -> Self {
        let scale = (Self::AREA / ((right - left) * (top - bottom))).sqrt();
        let [width, height] = [right - left, top - bottom].map(|side| (scale * side) as u32);
        let mut pixmap = Pixmap::new(width, height).expect("every view has an area");
        pixmap.fill(Color::WHITE);
        Self { pixmap, view: Transform::from_scale(scale, -scale).pre_translate(-left, -top) }
    }

    fn line(&mut self, colour: [u8; 3], width: f32, points: impl IntoIterator<Item = Point>) {
        let (mut path, mut paint) = (PathBuilder::new(), Paint::default());
        for [x, y] in points {
            if path.is_empty() { path.move_to(x, y) } else { path.line_to(x, y) }
        }
        paint.set_color_rgba8(colour[0], colour[1], colour[2], u8::MAX);
        let (line_cap, line_join) = (LineCap::Round, LineJoin::Round);
        let stroke = Stroke { width, line_cap, line_join, ..Stroke::default() };
        if let Some(path) = path.finish() {
            self.pixmap.stroke_path(&path, &paint, &stroke, self.view, None);
        }
    }

    fn dot(&mut self, colour: [u8; 3], width: f32, centre: Point) {
        self.line(colour, width, [centre; 2]);
    }
}
