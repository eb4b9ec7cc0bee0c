// Opening a page from the data that it holds.

const NONE = -1;

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function openPage(show) {
  try {
    const data = await unpack(byId("data").textContent);
    document.querySelector("main").hidden = false;
    show(data);
  } catch (error) {
    byId("subtitle").textContent = `Cannot open this report (${error.message}). Write it again, or use a newer browser.`;
    throw error;
  } finally {
    document.body.ariaBusy = false;
  }
}

/** A label's function, and what follows it. The colour already says that a frame is the kernel's. */
function splitLabel(label, name) {
  if (!label.startsWith(name)) return { title: label, detail: "" };
  return { title: name, detail: label.slice(name.length).replace(/^_\[k\]$|^ \((.*)\)$/, "$1") };
}
