// Package network is all that a confined command has of a network. Call [Open]
// for each run, and tell the result of each connect(2) and listen(2).
//
// The sandbox's namespace has only a loopback, which the runs of a conversation
// share. What is to leave it is led to a listener of this process, and carried on
// as the gate allows. Nothing is started until a command first needs it.
package network
