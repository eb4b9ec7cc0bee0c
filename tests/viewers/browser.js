// What the viewers' drivers share. Each prints one JSON value: what its viewer made of the files.
"use strict";
const { chromium } = require("playwright-core");

exports.drive = async (body) => {
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ["--disable-quic", "--enable-unsafe-swiftshader"],
  });
  const errors = [];
  const open = async (address, options = {}) => {
    const page = await browser.newPage({ viewport: { width: 1200, height: 800 }, ...options });
    // The test that runs this sets the time limit.
    page.setDefaultTimeout(0);
    page.on("pageerror", (error) => errors.push(String(error)));
    page.on("dialog", (dialog) => (errors.push(dialog.message()), dialog.dismiss()));
    await page.goto(address);
    return page;
  };
  try {
    const found = await body(open, process.argv.slice(2));
    if (errors.length) throw new Error(errors.join("\n"));
    console.log(JSON.stringify(found));
  } finally {
    await browser.close();
  }
};
