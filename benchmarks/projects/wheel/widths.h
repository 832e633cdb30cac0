// One kernel is compiled for each width up to this, so it sets the compile time.
constexpr int widths = 26;
