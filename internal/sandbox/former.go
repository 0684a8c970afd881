package sandbox

// Session is the former name of Project.
type Session = Project
