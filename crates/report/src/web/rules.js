heading(DATA.name);
DATA.summary.forEach((text) => add(document.body, "p", "", text));
showPlane(DATA.plane);
