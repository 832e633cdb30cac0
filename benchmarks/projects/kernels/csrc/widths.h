constexpr int widths = 22;
