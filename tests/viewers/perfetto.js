// perfetto.js FILE...: what Perfetto's trace processor reads in each, as vizviewer serves it.
"use strict";
const { spawn } = require("child_process");
const { once } = require("events");
const { readFileSync } = require("fs");

const QUERIES = {
  slices: `select slice.id, slice.parent_id as parent, slice.name, ts, dur, tid, thread.name as thread,
             process.name as process, extract_arg(slice.arg_set_id, 'args.weight') as weight
           from slice join thread_track on track_id = thread_track.id join thread using (utid)
             join process using (upid) order by slice.id`,
  complaints: "select name from stats where value > 0 and severity in ('error', 'data_loss')",
};

// Drawing a trace takes the page seconds, so every file but the first goes to a bare trace processor.
async function ask([queries, base64]) {
  let engine = window.app.trace.engine.engine;
  if (base64) {
    engine = new engine.constructor("bare");
    await engine.parse(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)));
    await engine.notifyEof();
  }
  const answers = {};
  for (const [key, sql] of Object.entries(queries)) {
    const result = await engine.query(sql);
    answers[key] = [];
    for (const row = result.iter({}); row.valid(); row.next()) {
      const value = (column) => (typeof row.get(column) === "bigint" ? Number(row.get(column)) : row.get(column));
      answers[key].push(Object.fromEntries(result.columns().map((column) => [column, value(column)])));
    }
  }
  return JSON.stringify(answers);
}

require("./browser").drive(async (open, [first, ...others]) => {
  const server = spawn(process.env.VIZVIEWER, ["--server_only", first], { stdio: ["ignore", "pipe", "inherit"] });
  try {
    await once(server.stdout, "data");
    const page = await open("http://127.0.0.1:9001/", { viewport: { width: 500, height: 300 } });
    await page.waitForFunction(() => window.app?.trace && !window.app.isLoadingTrace, null, { polling: 100 });
    const traces = [];
    for (const base64 of [null, ...others.map((file) => readFileSync(file, "base64"))]) {
      traces.push(JSON.parse(await page.evaluate(ask, [QUERIES, base64])));
    }
    return traces;
  } finally {
    server.kill();
  }
});
