// Bench times deadbolt in turn with a baseline and the other sandboxes that are
// installed. docs/performance.md has the method.
package main
