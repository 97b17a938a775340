// What is particular to the speedup report and to the run report.

const methodStyles = {
  "data-parallel-plain": { colour: "red", marker: "square", dash: "5 3" },
  "data-parallel": { colour: "orange", marker: "diamond" },
  "even-gpipe": { colour: "pink", marker: "down", dash: "5 3" },
  "even-1f1b": { colour: "green", marker: "up" },
  baton: { colour: "blue", marker: "circle", width: 3 },
  bound: { colour: "soft", dash: "2 3" },
};

const methodOf = (point, id) => point.methods.find((method) => method.method === id);

function describeMethod(method) {
  if (method.speedup === null) return `${method.name}: ${method.reason ?? "none"}`;
  const lines = [
    `${method.name}: ${show.times(method.speedup)}`,
    `${show.seconds(method.step_seconds)} a step`,
  ];
  if (method.method === "bound") return lines.join("\n");
  lines.push(`${counted(method.stages, "stage")}, micro-batch ${method.micro_batch}`);
  lines.push(
    `Peak memory ${show.bytes(method.peak_memory_bytes)}${method.fits ? "" : ", which does not fit"}`,
  );
  return lines.join("\n");
}

function speedupOf(method, path) {
  if (method.speedup === null) return method.method === "bound" ? "–" : "no plan fits";
  return [
    figure(`${path}.speedup`, show.times),
    !method.fits && html("small", {}, " does not fit"),
  ];
}

function comparisonCard(index) {
  const point = figures.by_batch[index];
  const rows = point.methods.map((method, m) => ({
    label: method.name,
    value: method.speedup ?? 0,
    text: speedupOf(method, `by_batch.${index}.methods.${m}`),
    colour: methodStyles[method.method].colour,
    style: method.method === "bound" ? "outline" : method.fits ? undefined : "hollow",
    bold: method.method === "baton",
    tip: describeMethod(method),
  }));
  const caption = `Speedup over one device, at a global batch of ${show.count(point.global_batch)} on ${counted(point.devices, "device")}.`;
  return card("Against the usual ways", caption, barList(rows));
}

function upgradesCard() {
  const upgrades = figures.what_if;
  if (upgrades.length === 0) return null;
  const best = upgrades.reduce((a, b) => (b.gain > a.gain ? b : a));
  const helps = best.gain >= 0.005;
  const rows = upgrades.map((upgrade, index) => ({
    label: upgrade.name,
    value: helps ? upgrade.gain : 0,
    text: [
      figure(`what_if.${index}.gain`, show.gain),
      html("small", {}, " to ", figure(`what_if.${index}.speedup`, show.times)),
    ],
    colour: upgrade === best ? "blue" : "grey",
    bold: upgrade === best && helps,
    tip: `${upgrade.name}\n${show.seconds(upgrade.step_seconds)} a step`,
  }));
  const verdict = helps ? `${best.name} helps most.` : "None of these helps at this batch size.";
  return card(
    "What would help most",
    `${verdict} Each is planned afresh; the bars are the gain in throughput.`,
    barList(rows),
  );
}

function sweepCard(name, key, title, caption, xTitle) {
  const points = figures[name];
  if (points.length < (name === "by_batch" ? 2 : 1)) return null;
  const series = points[0].methods.map(({ method, name: label }) => ({
    ...methodStyles[method],
    name: label,
    points: points
      .map((point) => ({
        x: point[key],
        y: methodOf(point, method).speedup,
        hollow: !methodOf(point, method).fits,
      }))
      .filter((point) => point.y !== null),
  }));
  const anyTooLarge = series.some((one) => one.points.some((point) => point.hollow));
  const unplanned = points
    .filter((point) => !methodOf(point, "baton").fits)
    .map((point) => point[key]);
  const tipFor = (x) => {
    const lines = points
      .find((point) => point[key] === x)
      .methods.map(
        (method) =>
          `${method.name}: ${method.speedup === null ? "none" : show.times(method.speedup)}${method.fits ? "" : " (does not fit)"}`,
      );
    return [`${xTitle}: ${x}`, ...lines.reverse()].join("\n");
  };
  const cells = points.map((point, p) => [
    show.count(point[key]),
    ...point.methods.map((method, m) => speedupOf(method, `${name}.${p}.methods.${m}`)),
  ]);
  return card(
    title,
    [caption, unplanned.length > 0 && ` No plan fits at ${unplanned.join(", ")}.`],
    lineChart({
      series,
      xTitle: `${xTitle}, log scale`,
      yTitle: "Speedup over one device",
      logX: true,
      fromZero: true,
      tipFor,
    }),
    legend(
      [...series].reverse().map((one) => seriesKey(one)),
      anyTooLarge &&
        seriesKey({ name: "Hollow: does not fit", colour: "soft", marker: "circle" }, true),
    ),
    html(
      "details",
      {},
      html("summary", { class: "screen-only" }, "The figures"),
      table([xTitle, ...series.map((one) => `${one.name}#`)], cells),
    ),
  );
}

function speedupTiles(point) {
  const { plan } = figures;
  const rivals = point.methods.filter(
    (method) => method.fits && !["baton", "bound"].includes(method.method),
  );
  const rival = rivals.length > 0 && rivals.reduce((a, b) => (b.speedup > a.speedup ? b : a));
  return tiles(
    [figure("plan.speedup", show.times), "as fast as one device"],
    [
      figure("plan.step_seconds", show.seconds),
      `a step, or ${threeDigits(plan.global_batch / plan.step_seconds)} samples/s`,
    ],
    rival
      ? [show.times(plan.speedup / rival.speedup), "the speed of the best usual way"]
      : ["None", "of the usual ways fits in memory"],
    [
      show.percent(plan.lower_bound_seconds / plan.step_seconds),
      "of the bound on any plan's speed",
    ],
  );
}

function speedupSections() {
  const index = figures.by_batch.findIndex(
    (point) => point.global_batch === figures.plan.global_batch,
  );
  return [
    speedupTiles(figures.by_batch[index]),
    row(comparisonCard(index), upgradesCard()),
    row(
      sweepCard(
        "by_batch",
        "global_batch",
        "Speedup by batch size",
        `On ${counted(figures.devices.length, "device")}.`,
        "Global batch",
      ),
      sweepCard(
        "by_devices",
        "devices",
        "Speedup by device count",
        `At a global batch of ${show.count(figures.plan.global_batch)}.`,
        "Devices",
      ),
    ),
    timelineCard("One step", [{ timeline: timelines.predicted }]),
  ];
}

const metricNames = {
  loss: ["Loss", show.loss],
  eval_loss: ["Validation loss", show.loss],
  eval_accuracy: ["Validation accuracy", show.percent],
  tokens_per_second: ["Tokens/s", show.count],
  step_seconds: ["Step time", show.seconds],
  grad_norm: ["Gradient norm", show.loss],
  learning_rate: ["Learning rate", (value) => value.toPrecision(3)],
};

function metricSeries(key, style) {
  const points = figures.metrics
    .filter((one) => key in one)
    .map((one) => ({ x: one.step, y: one[key] }));
  return {
    name: metricNames[key][0],
    points,
    marker: points.length === 1 ? "circle" : undefined,
    ...style,
  };
}

function describeStep(step) {
  const record = figures.metrics.find((one) => one.step === step);
  const lines = Object.entries(metricNames).filter(([key]) => key in record);
  return [
    `Step ${step}`,
    ...lines.map(([key, [name, format]]) => `${name} ${format(record[key])}`),
  ].join("\n");
}

function metricCard(title, yTitle, fromZero, ...candidates) {
  const series = candidates.filter((one) => one?.points.length > 0);
  const together = figures.run.steps_in_a_row;
  const caption = together > 1 ? `Each point is the mean of ${together} steps.` : "";
  const chart = () => lineChart({ series, xTitle: "Step", yTitle, fromZero, tipFor: describeStep });
  return (
    series.length > 0 && card(title, caption, chart(), legend(series.map((one) => seriesKey(one))))
  );
}

// What the measured steps would have given at the predicted step time.
function predictedThroughput() {
  const { run, plan, metrics } = figures;
  if (!run.tokens_per_second || !run.step_seconds) return null;
  const y = (run.tokens_per_second * run.step_seconds) / plan.step_seconds;
  return {
    name: "Predicted",
    colour: "soft",
    dash: "5 3",
    points: [metrics[0], metrics[metrics.length - 1]].map((one) => ({ x: one.step, y })),
  };
}

function runSections() {
  const { run, plan, traced } = figures;
  const shown = [
    { timeline: timelines.predicted, title: `Predicted: ${show.seconds(plan.step_seconds)}` },
  ];
  if (traced)
    shown.push({
      timeline: timelines.measured,
      title: `Measured, step ${traced.step}: ${show.seconds(traced.step_seconds)}`,
    });
  const tile = (key, format, label) => run[key] !== null && [figure(`run.${key}`, format), label];
  return [
    tiles(
      tile("loss", show.loss, ["loss at step ", figure("run.steps", show.count)]),
      tile("eval_loss", show.loss, "validation loss"),
      tile("eval_accuracy", show.percent, "validation accuracy"),
      tile("tokens_per_second", show.count, "median tokens/s"),
      tile(
        "step_seconds",
        show.seconds,
        `a step, ${show.gain(run.step_seconds / plan.step_seconds - 1)} on the prediction`,
      ),
      [figure("plan.step_seconds", show.seconds), "a step, predicted"],
    ),
    row(
      metricCard(
        "Loss",
        "Loss",
        false,
        metricSeries("loss", { colour: "blue" }),
        metricSeries("eval_loss", { colour: "orange", marker: "diamond", width: 2 }),
      ),
      metricCard(
        "Throughput",
        "Tokens a second",
        true,
        metricSeries("tokens_per_second", { colour: "green", name: "Measured" }),
        predictedThroughput(),
      ),
    ),
    timelineCard(
      traced
        ? "One step, predicted and measured"
        : "One step, predicted (none has been traced yet)",
      shown,
    ),
  ];
}

const isRun = figures.kind === "run";
fill(document.getElementById("eyebrow"), {}, [
  isRun ? " · training run" : " · speedup report",
  figures.estimate &&
    html("span", { class: "badge" }, "Estimate: the profile was computed, not measured"),
]);
fill(document.getElementById("report"), {}, [
  isRun ? runSections() : speedupSections(),
  planSections(),
]);
redrawAll();
