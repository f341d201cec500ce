import { createInterface } from "node:readline";

/** For each line "JOB N", does that job N times. A job that returns no promise is not awaited. */
export async function serve(jobs) {
  let turn = 0;
  for await (const line of createInterface(process.stdin)) {
    const [name, times] = line.split(" ");
    const job = jobs[name];
    for (let left = Number(times); left > 0; left--) {
      const done = job(turn++);
      if (done instanceof Promise) await done;
    }
    console.log("done");
  }
}
