// Package manual tests that what the manual points to exists: files, headings, functions and tests.
package manual
