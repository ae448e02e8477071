# zsh offers.zsh LINE: prints what Tab offers at the end of that command line, one to a line.
# Completion runs only in the line editor, so this types the line into a shell on a terminal.
zmodload zsh/zpty
export ZDOTDIR=$(mktemp -d) LINE=$1 TERM=dumb
cp ${0:h}/../../packaging/completion.zsh $ZDOTDIR/_tracetap
cat >$ZDOTDIR/.zshrc <<'END'
fpath=($ZDOTDIR $fpath)
autoload -U compinit && compinit -u -D
compadd() {
	local -a matches
	if ((! ${@[(I)-[ADO]]})); then
		builtin compadd -O matches "$@"
		print -rl -- $matches >>$ZDOTDIR/offers
	fi
	builtin compadd "$@"
}
zle-line-init() {
	LBUFFER=$LINE
	zle list-choices
	exit
}
zle -N zle-line-init
LISTMAX=100000
END
touch $ZDOTDIR/offers
zpty shell zsh -d -i
zpty -r shell >/dev/null
sort -u $ZDOTDIR/offers
rm -r $ZDOTDIR
