"""Text normalization: spelling variants, contractions and symbols become plain words."""

import re

from dejanav.core.types.vocabulary import folded

#: A number, a possessive, a punctuation mark or a word.
WORD = re.compile(r"\d+(?:\.\d+)?|'s|[.!?;\n]|[,:()\[\]]|[^\s.!?;,:()\[\]'\"*_/-]+")
#: What "right" may only stress.
_STRESSED = (
    "next|beside|by|near|under|in |inside|on |at |behind|between|opposite|across from|(up )?against"
)
#: Regular expressions and their replacements, applied in this order.
_REWRITES = {
    # Quotes, arrows, dashes and numbered lists.
    r"[‘’`´]": "'",  # noqa: RUF001
    r"[“”«»]": '"',
    r"-+>|=>|→": " then ",
    r"\s-+\s|--+|[–—]": ",",
    r"(^|(?<=[ ;]))\d\d?[.)] ": "; then ",
    # "Back" before or after a distance is a direction, and so is "right" in "then right at the tv".
    # In "right next to" it is none.
    r"\bback(?= (by |about )?(\d|(a|half|one|two|three|four|five) ))": "backward",
    r"\b(m|met(er|re)s?|cm|feet|foot|steps?) back\b": r"\1 backward",
    r"\b(then|(pas[st] [^.;]* and|go)(?= right at )) right (?=at |by )": r"\1 turn right ",
    r"\b(go|walk|drive|come) right (?=to )": r"\1 ",
    r"(?<!turn )(?<!\ba )(?<!the )(?<!your )\bright (?=" + _STRESSED + ")": "",
    r"\b(another|the other)(?=[.,;!?]|$)": r"\1 one",
    r"\b(whichever|whatever)(?= (is|lies|stands) )": r"\1 one",
    # Symbols and abbreviations.
    r"@": " at ",
    # Keys and values, as in "target=chair | room=kitchen".
    r"(^|[,;|] ?)(room|location|area|place) ?:|\b(room|location|area|place) ?=": ", in the ",
    r"\b(near|by|beside|on|in|under) ?[:=]": r"\1 ",
    r"[|=]": ",",
    r"°": " degrees",
    r"\band/or\b": "or",
    r"\bw/o\b": "without",
    r"\bw/": "with ",
    r"\bt\.v\b\.?": "tv",
    r"\bi\.e\.": ",",
    # Contractions, and set phrases.
    r"\b(can'?t|cannot|won'?t)\b": "will not",
    r"\b(is|are|do|does|should|must|would|could|has|have)n'?t\b": r"\1 not",
    r"\blet'?s\b": "let us",
    r"\b(it|that|there|where|what|here|which)'s\b|\b(that|there|where)s\b": r"\1\2 is",
    r"'s got\b": " has",
    r"\bi'?m\b": "i am",
    r"\bit is (?=(the|a|an) )": "",
    r"\bis (what|where) (i|we|you)( (am|are|after|want|need|should|you|to|go))+\b(?! \w)": "go",
    r"'d\b": " would",
    r"'ll\b": " will",
    r"'re\b": " are",
    r"'ve\b": " have",
    r"\bthan (any|every|all( the)?) (others|rest|other( \w+)?)\b": "",
    r"(?<=\w)-(adjacent|facing)\b": "'s",
    r"\bbedside(?! (table|lamp))": "bed",
}


def words_of(text: str) -> list[str]:
    """The words and punctuation marks, in lower case and with contractions spelled out."""
    text = folded(text.replace("\n", ";"))
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement, text)
    return WORD.findall(text)
