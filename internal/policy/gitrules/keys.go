package gitrules

import (
	"slices"
	"strconv"
	"strings"
)

// harmlessKeys lists the keys whose worst value makes git start no program,
// contact nobody, change nothing on a remote, write nothing outside the
// repository, put no other file into a commit or a mail, and skip no check. It
// was read against git-config(1) of git 2.56.
//
// A line holds a section, with ".*" if it takes a subsection, and then its names;
// "*" stands for all of them. A name followed by "=" is harmless only with one of
// the values after it, where "true" and "false" stand for all their spellings.
//
// Some that look harmless and are not:
//   - push.default=matching, push.followTags and push.recurseSubmodules make a
//     plain push send refs that the user has not seen, and push.default=upstream
//     sends a branch to whichever one branch.*.merge names;
//   - submodule.recurse and fetchRecurseSubmodules contact the submodules' remotes;
//   - extensions.refStorage can hold the path of another repository's refs;
//   - receive.denyCurrentBranch=updateInstead checks out what is pushed;
//   - rebase.instructionFormat can add exec lines to a rebase;
//   - format.suffix is a part of a path that git writes;
//   - maintenance.prefetch.* fetches from every remote;
//   - pull.twohead and branch.*.mergeOptions name a strategy, which is a program.
const harmlessKeys = `
add ignoreerrors ignore-errors
advice *
am keepcr messageid threeway
apply ignorewhitespace whitespace
attr tree
author name email
bitmappseudomerge.* *
blame ignorerevsfile blankboundary coloring date markignoredlines markunblamablelines markunblamables showemail showroot
branch autosetupmerge autosetuprebase sort
branch.* merge rebase description deletemerged vscode-merge-base gh-merge-base github-pr-base-branch github-pr-owner-number
checkout defaultremote guess workers thresholdforparallelism
clean requireforce=true
clone defaultremotename filtersubmodules rejectshallow
color *
color.* *
column *
commit cleanup gpgsign status verbose
commitgraph *
committer name email
completion commands
core repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks hidedotfiles
core autocrlf eol safecrlf checkroundtripencoding whitespace quotepath abbrev commentchar commentstring longpaths
core sparsecheckout sparsecheckoutcone untrackedcache splitindex preloadindex trustctime checkstat ignorestat
core compression loosecompression bigfilethreshold commitgraph multipackindex fsync fsyncmethod fsyncobjectfiles fscache
core attributesfile excludesfile deltabasecachelimit packedgitlimit packedgitwindowsize warnambiguousrefs disambiguate
core createobject configlocktimeout filesreflocktimeout packedrefstimeout lockfilepid maxtreedepth
core notesref prefersymlinkrefs alternaterefsprefixes fsmonitorhookversion
core fsmonitor=false protecthfs=true protectntfs=true usereplacerefs=false
credential usehttppath
credential.* usehttppath
credentialcache ignoresighup
credentialstore locktimeoutms
diff algorithm colormoved colormovedws context indentheuristic interhunkcontext mnemonicprefix noprefix
diff renamelimit renames submodule ignoresubmodules relative wserrorhighlight autorefreshindex dirstat orderfile
diff srcprefix dstprefix statgraphwidth statnamewidth suppressblankempty suppress-blank-empty wordregex trustexitcode
diff.* binary funcname xfuncname wordregex algorithm cachetextconv trustexitcode
difftool prompt trustexitcode
extensions objectformat compatobjectformat worktreeconfig relativeworktrees preciousobjects noop noop-v1
extensions refstorage=files|reftable submodulepathconfig
fastimport unpacklimit
feature experimental manyfiles
fetch prune prunetags parallel writecommitgraph unpacklimit output negotiationalgorithm showforcedupdates followremotehead
fetch bundlecreationtoken fsckobjects=true recursesubmodules=false|on-demand
format pretty signoff subjectprefix numbered attach coverfromdescription coverletter encodeemailheaders commitlistformat
format filenamemaxlength forceinbodyfrom from mboxrd noprefix notes signature thread useautobase
gc auto autodetach autopacklimit aggressivedepth aggressivewindow cruftpacks packrefs writecommitgraph bigpackthreshold
gc pruneexpire reflogexpire reflogexpireunreachable worktreepruneexpire logexpiry maxcruftsize rerereresolved rerereunresolved
gc.* reflogexpire reflogexpireunreachable
gitweb category description owner url
gpg format
grep column extendedregexp fullname linenumber patterntype threads fallbacktonoindex
gui encoding geometry wmstate blamehistoryctx commitmsgwidth copyblamethreshold diffcontext displayuntracked
gui fastcopyblame gcwarning matchtrackingbranch trustmtime
help autocorrect=false|never|show|prompt
http postbuffer version lowspeedlimit lowspeedtime maxrequests minsessions maxretries maxretrytime retryafter
http keepalivecount keepaliveidle keepaliveinterval noepsv useragent sslverify=true
i18n commitencoding logoutputencoding
index sparse threads version skiphash recordendofindexentries recordoffsettable
init defaultsubmodulepathconfig defaultbranch defaultobjectformat defaultrefformat=files|reftable
interactive singlekey
lfs repositoryformatversion fetchinclude fetchexclude concurrenttransfers locksverify
lfs.* access locksverify
log abbrevcommit date decorate excludedecoration follow mailmap showroot diffmerges graphcolors graphindent
log initialdecorationset showsignature
lsrefs unborn
mailinfo scissors quotedcr
mailmap blob file
maintenance auto autodetach strategy
maintenance.* enabled schedule auto batchsize splitfactor
merge autostash conflictstyle ff log renamelimit renames renormalize stat verbosity directoryrenames
merge branchdesc defaulttoupstream diffstat summary suppressdest verifysignatures=true
merge.* name
mergetool hideresolved keepbackup keeptemporaries prompt writetotemp
mergetool.* hideresolved
notes displayref mergestrategy rewritemode rewriteref
notes.* mergestrategy amend rebase
pack compression deltacachelimit deltacachesize depth packsizelimit threads usebitmaps usesparse window windowmemory
pack allowpackreuse indexversion island islandcore preferbitmaptips readreverseindex writereverseindex usepathwalk
pack usebitmapboundarytraversal writebitmaps writebitmaphashcache writebitmaplookuptable
pager *=false
pretty *
promisor quiet
protocol version allow=never
protocol.* allow=never
pull autostash ff rebase
push gpgsign autosetupremote useforceifincludes negotiate usebitmaps
push default=nothing|simple|current followtags=false recursesubmodules=false|check
rebase abbreviatecommands autosquash autostash forkpoint missingcommitscheck rebasemerges stat updaterefs
rebase backend maxlabellength reschedulefailedexec
receive denydeletes denydeletecurrent denynonfastforwards autogc advertisepushoptions advertiseatomic hiderefs
receive keepalive maxinputsize shallowupdate unpacklimit updateserverinfo certnonceseed certnonceslop
receive denycurrentbranch=true|false|refuse|warn|ignore fsckobjects=true
reftable *
remote.* fetch prune prunetags tagopt skipdefaultupdate skipfetchall followremotehead gh-resolved glab-resolved
remote.* negotiationinclude negotiationrestrict
repack usedeltabaseoffset writebitmaps cruftdepth cruftthreads cruftwindow cruftwindowmemory packkeptobjects
repack updateserverinfo usedeltaislands midxmustcontaincruft midxnewlayerthreshold midxsplitfactor
replay refaction
rerere autoupdate enabled
revert reference
safe barerepository directory
sendemail annotate chainreplyto multiedit thread transferencoding xmailer
showbranch default
sparse expectfilesoutsideofpatterns
splitindex maxpercentchange sharedindexexpire
stash index showincludeuntracked showpatch showstat
status aheadbehind branch relativepaths renames renamelimit short showstash showuntrackedfiles submodulesummary
status comparebranches displaycommentprefix
submodule active fetchjobs propagatebranches alternatelocation alternateerrorstrategy recurse=false
submodule.* active branch ignore shallow fetchrecursesubmodules=false|on-demand update=checkout|rebase|merge|none
tag gpgsign sort forcesignannotated
tar umask
trailer ifexists ifmissing separators where
trailer.* ifexists ifmissing key where
transfer hiderefs unpacklimit advertisesid advertiseobjectinfo fsckobjects=true credentialsinurl=warn|die
uploadpack allowfilter allowanysha1inwant allowreachablesha1inwant allowtipsha1inwant allowrefinwant hiderefs keepalive
uploadpackfilter allow
uploadpackfilter.* allow maxdepth
user name email signingkey useconfigonly
versionsort suffix prereleasesuffix
worktree guessremote userelativepaths
`

func (e entry) pattern() string {
	if e.scoped {
		return e.section + ".*"
	}
	return e.section
}

// generic is the key with "*" for its subsection.
func (e entry) generic() string { return e.pattern() + "." + e.name }

// harmlessValues returns none for a listed key that may have any.
func (e entry) harmlessValues() (values []string, listed bool) {
	prefix := e.pattern() + " "
	for line := range strings.Lines(harmlessKeys) {
		if names, ok := strings.CutPrefix(line, prefix); ok {
			for field := range strings.FieldsSeq(names) {
				if name, values, _ := strings.Cut(field, "="); name == e.name || name == "*" {
					return strings.FieldsFunc(values, func(c rune) bool { return c == '|' }), true
				}
			}
		}
	}
	return nil, false
}

// is compares the value with a word, or with any spelling of "true" or "false".
func (e entry) is(word string) bool {
	switch value := strings.ToLower(e.value); {
	case e.bare:
		return word == "true"
	case word == "true":
		return slices.Contains([]string{"true", "yes", "on", "1"}, value)
	case word == "false":
		return slices.Contains([]string{"false", "no", "off", "0", ""}, value)
	}
	return e.value == word
}

// holdsURL reports whether the value is a URL, or the name of a remote, which may be one.
func (e entry) holdsURL() bool {
	switch e.generic() {
	case "remote.*.url", "remote.*.pushurl", "remote.pushdefault", "branch.*.remote", "branch.*.pushremote",
		"extensions.partialclone", "submodule.*.url":
		return true
	}
	return false
}

// steersRemotes reports whether the entry has a say in whom git contacts, or in
// what a push does there. Such entries are judged together.
func (e entry) steersRemotes() bool {
	switch e.generic() {
	case "remote.*.promisor", "remote.*.partialclonefilter", "remote.*.mirror", "remote.*.push", "fetch.all":
		return true
	}
	return e.holdsURL()
}

// harmless reports whether the entry starts no program. Where it sends pushes,
// fetches and checkouts is judged apart.
func (e entry) harmless() bool {
	switch key := e.generic(); {
	case e.holdsURL():
		_, plain := parseURL(e.value)
		return plain
	case e.steersRemotes(), key == "core.worktree":
		return true
	case key == "core.sharedrepository":
		// Git gives these modes to the config and the hooks too.
		mode, err := strconv.ParseUint(e.value, 8, 12)
		return err == nil && (mode <= 2 || mode&0o002 == 0) ||
			slices.ContainsFunc([]string{"true", "false", "umask", "group", "all", "world", "everybody"}, e.is)
	case key == "submodule.*.gitdir":
		rest, ok := strings.CutPrefix(e.value, ".git/modules/")
		return ok && rest != "" && !slices.Contains(strings.Split(rest, "/"), "..")
	case e.pattern() == "maintenance.*" && strings.EqualFold(e.subsection, "prefetch"):
		return e.name == "enabled" && e.is("false")
	}
	values, listed := e.harmlessValues()
	return listed && (len(values) == 0 || slices.ContainsFunc(values, e.is))
}
