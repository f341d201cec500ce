// Package live runs the real harnesses against the built command, with a scripted
// model in the place of the vendor's. It has only tests, and they need Linux.
//
// The harnesses are those pinned in testdata/harnesses, which `npm ci` installs
// there; $UMWELT_HARNESSES names another such folder. The tests run in a network
// namespace that holds only loopback. Each harness gets an empty environment, a
// scratch home folder and a made-up key.
//
// A test is judged by effects: what is on the disk, and what reached the model.
// Any text that starts with "CANARY" fails the test when the model receives it.
//
// To add a harness, write a [harness] in a file of its own and name it in
// [harnesses]. To add a model's wire format, write a [protocol].
package live
