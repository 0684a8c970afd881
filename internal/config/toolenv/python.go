package toolenv

func (b *builder) python() {
	b.prefer("PIP_DISABLE_PIP_VERSION_CHECK", "1")
	b.prefer("UV_LINK_MODE", "copy") // no hard link crosses from the cache's mount to the project's
	if pythons := dataHome(b.dirs) + "/uv/python"; !exists(pythons) {
		b.prefer("UV_PYTHON_INSTALL_DIR", b.usualOrPrivate(pythons, "uv-python"))
	}
}
