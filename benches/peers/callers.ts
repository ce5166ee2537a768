/** How many calls a second 64 callers get through, each waiting for its answer. */
export async function rate(each: number, call: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  const caller = async (): Promise<void> => {
    for (let n = 0; n < each; n++) await call();
  };
  await Promise.all(Array.from({ length: 64 }, caller));
  return (64 * each * 1000) / (performance.now() - started);
}
