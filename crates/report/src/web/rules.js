add(document.body, "h1", "", DATA.name.length > 120 ? `${DATA.name.slice(0, 120)}…` : DATA.name);
DATA.summary.forEach((text) => add(document.body, "p", "", text));
showPlane(DATA.plane);
