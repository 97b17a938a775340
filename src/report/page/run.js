// The sections of the run report.

const metricNames = {
  loss: ["Loss", show.loss],
  eval_loss: ["Validation loss", show.loss],
  eval_accuracy: ["Validation accuracy", show.percent],
  tokens_per_second: ["Tokens/s", show.count],
  step_seconds: ["Step time", show.seconds],
  predicted_step_seconds: ["Predicted step time", show.seconds],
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
  const tokens = run.tokens_per_second * run.step_seconds;
  const points = metrics.map((one) => ({
    x: one.step,
    y: tokens / (one.predicted_step_seconds || plan.step_seconds),
  }));
  return { name: "Predicted", colour: "soft", dash: "5 3", points };
}

function plansCard() {
  const cell = (index, key, format) => figure(`plans.${index}.${key}`, format);
  const rows = figures.plans.map((one, index) => [
    cell(index, "plan", show.count),
    cell(index, "step", show.count),
    cell(index, "stages", show.count),
    cell(index, "ranks", show.count),
    cell(index, "step_seconds", show.seconds),
    cell(index, "gain", show.times),
    cell(index, "move_seconds", show.seconds),
    one.cause ?? "the job began",
  ]);
  const numbers = ["Plan", "From step", "Stages", "Ranks", "Step time", "Gain", "Move"];
  return (
    rows.length > 1 &&
    card(
      "Plans",
      "A gain is the step just before the switch over the median step after it.",
      table([...numbers.map((heading) => `${heading}#`), "Cause"], rows),
    )
  );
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
        figures.plans.length > 1
          ? "a step, over all plans"
          : `a step, ${show.gain(run.step_seconds / plan.step_seconds - 1)} on the prediction`,
      ),
      [
        figure("plan.step_seconds", show.seconds),
        figures.corrected ? "a step, predicted and corrected" : "a step, predicted",
      ],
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
    plansCard(),
    timelineCard(
      traced
        ? "One step, predicted and measured"
        : "One step, predicted (none has been traced yet)",
      shown,
    ),
  ];
}
