// Package browsertest drives the console in headless Chromium. It is a module
// of its own, so that the browser's driver is no dependency of Folio.
package browsertest
