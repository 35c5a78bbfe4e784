// Package e2e tests the built binary from outside, as a user meets it: with the real kernel, and real programs against
// servers on loopback.
//
// Most tests are the transcripts in testdata, which TestScripts runs. Those that are slow skip unless CORDON_TEST_SLOW
// is set. Then a suite that root started also runs a second time, as a plain user.
package e2e
