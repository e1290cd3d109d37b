# `showtell env java` creates this in .conda/java, and the metrics then use it. SPICE needs no
# added script engine on Java 11.
channels: [conda-forge, nodefaults]
dependencies:
  - openjdk=11
