// Package review is the one inbox for what needs the user's word: held changes,
// the grants that blocked actions asked for, and a project's grants that wait for
// trust. The JSON form of its types is public.
package review
