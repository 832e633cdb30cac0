constexpr int widths = 24;
