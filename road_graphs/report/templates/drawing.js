// Draws one frame of a scene. Returns where each agent landed, for picking.
const RAMP = [[0, [79, 163, 232]], [0.25, [242, 210, 75]], [1, [255, 77, 61]]];
const TRAIL_FRAMES = 2;

function colour(thousandths, alpha = 1) {
  const value = Math.min(thousandths / 1000, 1);
  const [[from, low], [to, high]] = value < RAMP[1][0] ? RAMP.slice(0, 2) : RAMP.slice(1);
  return `rgba(${low.map((channel, i) => channel + (high[i] - channel) * (value - from) / (to - from))},${alpha})`;
}

function imageView(pen, width, height) {
  const tall = height - 56, wide = Math.min(tall * 4 / 3, width - 24), left = (width - wide) / 2, top = 46;
  pen.fillStyle = "#18222e";
  pen.fillRect(left, top, wide, tall);
  return { place: (x, y) => [left + x * wide, top + y * tall], hub: [width / 2, 22] };
}

// From above, with the vehicle heading to the right. Far from the origin, positions are not the vehicle's own.
function groundView(pen, width, height, scene, zoom, focus) {
  const [centreX, centreY] = scene.centre.map((middle, axis) => focus ? focus[axis] + (middle - focus[axis]) / zoom : middle);
  const scale = Math.min(width / 2 / scene.reach[0], height / 2 / scene.reach[1]) * 0.97 * zoom;
  const place = (x, y) => [width / 2 + (x - centreX) * scale, height / 2 - (y - centreY) * scale];
  const [x, y] = place(0, 0);
  pen.strokeStyle = "#222e3c";
  pen.fillStyle = "#55657a";
  for (let metres = 20; metres <= 100; metres += 20) {
    pen.beginPath();
    pen.arc(x, y, metres * scale, 0, 2 * Math.PI);
    pen.stroke();
    pen.fillText(`${metres} m`, x + metres * scale + 4, y + 12);
  }
  return { place, hub: x > 0 && x < width && y > 0 && y < height ? [x, y] : [width / 2, 22] };
}

function outline(pen, view, [x, y, along, across, heading]) {
  const cos = Math.cos(heading), sin = Math.sin(heading);
  pen.beginPath();
  for (const [u, v] of [[1, 1], [1, -1], [-1, -1], [-1, 1]]) {
    const dx = u * along / 2, dy = v * across / 2;
    pen.lineTo(...view.place(x + dx * cos - dy * sin, y + dx * sin + dy * cos));
  }
  pen.closePath();
}

function segment(pen, from, to, style, width) {
  Object.assign(pen, { strokeStyle: style, lineWidth: width });
  pen.beginPath();
  pen.moveTo(...from);
  pen.lineTo(...to);
  pen.stroke();
}

function drawEdges(pen, view, scene, frame, step, chosen) {
  const centre = row => view.place(...scene.box[row]);
  for (const [agent, row] of scene.frames.get(frame)) {
    segment(pen, view.hub, centre(row), agent === chosen ? "#dbe4ee" : "rgba(130,150,175,0.24)", 1);
    for (let back = 1, later = row; back <= TRAIL_FRAMES; back++) {
      const earlier = scene.frames.get(frame - back * step)?.get(agent);
      if (earlier === undefined) break;
      segment(pen, centre(later), centre(earlier), `rgba(159,224,192,${0.7 / back})`, 1.5);
      later = earlier;
    }
  }
}

function drawFrame(canvas, scene, frame, step, chosen, withEdges, zoom) {
  const { clientWidth: width, clientHeight: height } = canvas, pen = canvas.getContext("2d");
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  const focus = scene.box[scene.frames.get(frame).get(chosen)];
  const view = (scene.plane === "image" ? imageView : groundView)(pen, width, height, scene, zoom, focus);
  if (withEdges) drawEdges(pen, view, scene, frame, step, chosen);
  pen.fillStyle = "white";
  pen.beginPath();
  for (const [dx, dy] of [[8, 0], [0, 8], [-8, 0], [0, -8]]) pen.lineTo(view.hub[0] + dx, view.hub[1] + dy);
  pen.fill();

  const rows = [...scene.frames.get(frame).values()].sort((a, b) => scene.uncertainty[a] - scene.uncertainty[b]);
  return rows.map(row => {
    const [x, y] = view.place(...scene.box[row]), value = scene.uncertainty[row], isChosen = scene.agent[row] === chosen;
    outline(pen, view, scene.box[row]);
    Object.assign(pen, { fillStyle: colour(value, scene.plane === "image" ? 0.2 : 0.6), strokeStyle: colour(value) });
    pen.lineWidth = isChosen ? 3 : 1.5;
    pen.fill();
    pen.stroke();
    if (scene.flagged[row]) {
      Object.assign(pen, { strokeStyle: "white", lineWidth: 1.3 });
      pen.beginPath();
      pen.arc(x, y, 12, 0, 2 * Math.PI);
      pen.stroke();
    }
    return { row, x, y, isChosen };
  }).map(mark => {
    if (mark.isChosen) {
      const text = textOf(scene.label, mark.row), wide = pen.measureText(text).width + 12;
      pen.fillStyle = "white";
      pen.fillRect(mark.x - wide / 2, mark.y - 38, wide, 19);
      pen.fillStyle = "#111821";
      pen.fillText(text, mark.x - wide / 2 + 6, mark.y - 24);
    }
    return mark;
  });
}
