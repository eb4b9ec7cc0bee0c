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

async function rows(sql) {
  const result = await window.app.trace.engine.query(sql);
  const found = [];
  for (const row = result.iter({}); row.valid(); row.next()) {
    const value = (column) => (typeof row.get(column) === "bigint" ? Number(row.get(column)) : row.get(column));
    found.push(Object.fromEntries(result.columns().map((column) => [column, value(column)])));
  }
  return JSON.stringify(found);
}

require("./browser").drive(async (open, files) => {
  const server = spawn(process.env.VIZVIEWER, ["--server_only", files[0]], { stdio: ["ignore", "pipe", "inherit"] });
  try {
    await once(server.stdout, "data");
    const page = await open("http://127.0.0.1:9001/");
    const traces = [];
    for (const file of files) {
      // The page is slow to start, so the other files are opened in it as its menu would.
      if (traces.length) {
        await page.evaluate((base64) => {
          window.previous = window.app.trace;
          window.app.openTraceFromFile(new File([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))], "next"));
        }, readFileSync(file, "base64"));
      }
      const isLoaded = () => window.app?.trace && window.app.trace !== window.previous && !window.app.isLoadingTrace;
      await page.waitForFunction(isLoaded, null, { polling: 50, timeout: 50_000 });
      const trace = {};
      for (const [key, sql] of Object.entries(QUERIES)) trace[key] = JSON.parse(await page.evaluate(rows, sql));
      traces.push(trace);
    }
    return traces;
  } finally {
    server.kill();
  }
});
