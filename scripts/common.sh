# shellcheck shell=bash
# For the scripts that run under sudo, from the top of the checkout.

# Leaves these with the user who ran sudo, so that a plain `make` works afterwards.
give_back() {
	[[ -z ${SUDO_UID-} ]] || chown -R -h -f --from=0 "$SUDO_UID:${SUDO_GID-}" -- "$@" || true
}
