"""A photo's description and alt text in an XMP file, whose other contents stay as they are."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.dom import XML_NAMESPACE, minidom
from xml.parsers.expat import ExpatError

from showtell.errors import ShowtellError
from showtell.io.files import check_size

MAX_BYTES = 16 << 20
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
EMPTY = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{RDF}">
 </rdf:RDF>
</x:xmpmeta>""".encode()
DEFAULT_LANGUAGE = "x-default"
NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# minidom writes these as they are, and the next reader would turn them into other white space.
# While it writes, characters that no XML holds stand in for them.
STAND_INS = {"\t": "\1", "\n": "\2", "\r": "\3"}


class Property(NamedTuple):
    namespace: str
    prefix: str
    name: str


PROPERTIES = (
    Property("http://purl.org/dc/elements/1.1/", "dc", "description"),
    Property("http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/", "Iptc4xmpCore", "AltTextAccessibility"),
)


class Xmp:
    """The file at `path`, or a new one if there is none."""

    def __init__(self, path: Path) -> None:
        self._path = path
        content = b""
        if path.exists():
            check_size(path, MAX_BYTES)
            content = path.read_bytes()
        try:
            self._document = minidom.parseString(content if content.strip() else EMPTY)
            roots = self._document.getElementsByTagNameNS(RDF, "RDF")
        except (ExpatError, LookupError, ValueError, RecursionError) as error:
            raise self._refusal(str(error)) from None
        if len(roots) != 1 or self._document.doctype:
            raise self._refusal("it is another kind of XML")
        self._root = roots[0]

    def has_texts(self) -> bool:
        return all(map(self._has_text, PROPERTIES))

    def with_text(self, text: str, overwrite: bool) -> bytes:
        """The file's new content. Without `overwrite`, only what is missing or empty is filled."""
        for each in PROPERTIES:
            if overwrite or not self._has_text(each):
                self._set(each, NOT_IN_XML.sub(" ", text))
        try:
            return _serialized(self._document)
        except RecursionError:
            raise self._refusal("it is nested too deep") from None

    def _places(self, wanted: Property) -> Iterator[Any]:
        """Where the photo has it, as an element or an attribute.

        Deeper in the file, the same name describes something else, such as a face.
        """
        for description in _children(self._root, RDF, "Description"):
            yield from _children(description, wanted.namespace, wanted.name)
            if description.hasAttributeNS(wanted.namespace, wanted.name):
                yield description.getAttributeNodeNS(wanted.namespace, wanted.name)

    def _has_text(self, wanted: Property) -> bool:
        return any(_text_of(place).strip() for place in self._places(wanted))

    def _set(self, wanted: Property, text: str) -> None:
        for place in [*self._places(wanted)] or [self._add(wanted)]:
            if place.nodeType == place.ATTRIBUTE_NODE:
                place.value = text
                continue
            for item in self._default_items(place):
                _fill(item, self._document.createTextNode(text))

    def _add(self, wanted: Property) -> Any:
        """In a new rdf:Description, where our prefix can clash with no other."""
        others = _children(self._root, RDF, "Description")
        description = self._new("Description")
        # All of a file's descriptions must name the same subject.
        subject = others[0].getAttributeNS(RDF, "about") if others else ""
        description.setAttributeNS(RDF, f"{description.prefix}:about", subject)
        description.setAttribute(f"xmlns:{wanted.prefix}", wanted.namespace)
        element = self._document.createElementNS(wanted.namespace, f"{wanted.prefix}:{wanted.name}")
        description.appendChild(element)
        self._root.appendChild(self._document.createTextNode(" "))
        self._root.appendChild(description)
        self._root.appendChild(self._document.createTextNode("\n "))
        return element

    def _default_items(self, element: Any) -> list[Any]:
        """The default language's item, and its copies under a language's name. Others stay."""
        if not _children(element, RDF, "Alt"):
            _fill(element, self._new("Alt"))
        languages = _children(element, RDF, "Alt")[0]
        items = _children(languages, RDF, "li")
        for default in items:
            if default.getAttributeNS(XML_NAMESPACE, "lang").lower() in (DEFAULT_LANGUAGE, ""):
                return [item for item in items if _text_of(item) == _text_of(default)]
        default = self._new("li")
        default.setAttributeNS(XML_NAMESPACE, "xml:lang", DEFAULT_LANGUAGE)
        languages.insertBefore(default, languages.firstChild)
        return [default]

    def _new(self, name: str) -> Any:
        """One of RDF's elements, by the prefix that this file has for them."""
        prefix = self._root.prefix or "rdf"
        element = self._document.createElementNS(RDF, f"{prefix}:{name}")
        if not self._root.prefix:
            element.setAttribute(f"xmlns:{prefix}", RDF)
        return element

    def _refusal(self, cause: str) -> ShowtellError:
        return ShowtellError(
            f"{self._path}: not an XMP file ({cause}). It is left as it is; mend it or move it."
        )


def _children(parent: Any, namespace: str, name: str) -> list[Any]:
    return [
        node
        for node in parent.childNodes
        if (node.namespaceURI, node.localName) == (namespace, name)
    ]


def _below(node: Any) -> Iterator[Any]:
    for child in node.childNodes:
        yield child
        yield from _below(child)


def _text_of(node: Any) -> str:
    kinds = (node.TEXT_NODE, node.CDATA_SECTION_NODE)
    return "".join(each.data for each in _below(node) if each.nodeType in kinds)


def _fill(element: Any, content: Any) -> None:
    for child in list(element.childNodes):
        element.removeChild(child)
    element.appendChild(content)


def _serialized(document: minidom.Document) -> bytes:
    for node in _below(document):
        if node.nodeType == node.TEXT_NODE:
            node.data = node.data.replace("\r", STAND_INS["\r"])
        elif node.nodeType == node.ELEMENT_NODE:
            for attribute in node.attributes.values():
                attribute.value = attribute.value.translate(str.maketrans(STAND_INS))
    text = "".join(f"{node.toxml()}\n" for node in document.childNodes)
    for character, stand_in in STAND_INS.items():
        text = text.replace(stand_in, f"&#{ord(character)};")
    return text.encode()
